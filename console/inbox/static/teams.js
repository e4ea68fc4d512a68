// Choosing one team, on the pages of a person who sees several.

import { session } from "./api.js";
import { select } from "./dom.js";
import { moveTo, place } from "./place.js";

export const chosenTeam = () => place().query.get("team") ?? "";

export const teamOptions = (teams, none) => ({ "": none, ...Object.fromEntries(teams.map((team) => [team, team])) });

/** Sets one part of the URL's query, and keeps the others. */
export function choose(name, value) {
  const query = place().query;
  value ? query.set(name, value) : query.delete(name);
  moveTo({ id: "", query });
}

export function teamFilter() {
  const onchange = ({ target }) => choose("team", target.value);
  const options = teamOptions(session.teams, "All teams");
  return session.teams.length > 1 && select({ "aria-label": "Team", onchange }, options, chosenTeam());
}
