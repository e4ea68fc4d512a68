// Where we are lives in the URL: `#/PAGE/SELECTED-ID?QUERY`.

export function place() {
  const [path, query] = location.hash.slice(1).split("?");
  const [, page, id] = path.split("/");
  return { page: page || "queue", id: /^\w+$/.test(id ?? "") ? id : "", query: new URLSearchParams(query) };
}

export function linkTo(changes) {
  const { page, id, query } = { ...place(), ...changes };
  const search = String(new URLSearchParams(query));
  return `#/${page}${id ? `/${id}` : ""}${search ? `?${search}` : ""}`;
}

/** Moves at once, and leaves no step in the browser's history. */
export function moveTo(changes) {
  history.replaceState(null, "", linkTo(changes));
  dispatchEvent(new Event("hashchange"));
}
