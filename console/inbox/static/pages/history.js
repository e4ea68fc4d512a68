// Search over every action.

import { get, session } from "../api.js";
import { empty, field, h, select, sentence } from "../dom.js";
import { moveTo, place } from "../place.js";
import { row, STATUSES } from "../rows.js";
import { split } from "../split.js";
import { teamOptions } from "../teams.js";

const TEXTS = [
  ["q", "Value or word", "4711"],
  ["where", "Field", "args.order=1177"],
  ["agent", "Agent", ""],
  ["type", "Type", "crm.*"],
  ["target", "Target id", ""],
  ["rule", "Rule", ""],
  ["label", "Label", "name=value"],
  ["since", "Since", "12h"],
  ["until", "Until", "2027-01-31"],
];
const LEVELS = { "": "Any", L0: "L0", L1: "L1", L2: "L2", L3: "L3", forbidden: "Forbidden" };

function open(main, signal) {
  const query = Object.fromEntries(place().query);
  const statuses = {
    "": "Any",
    ...Object.fromEntries(Object.entries(STATUSES).map(([name, each]) => [name, each[2]])),
  };
  function onsubmit(event) {
    event.preventDefault();
    moveTo({ id: "", query: [...new FormData(event.target)].filter(([, value]) => value) });
    if (!signal.aborted) read();
  }
  const tools = h(
    "form.filters",
    { onsubmit, role: "search" },
    field("Status", select({ name: "status" }, statuses, query.status)),
    field("Level", select({ name: "risk_level" }, LEVELS, query.risk_level)),
    session.teams.length > 1 && field("Team", select({ name: "team" }, teamOptions(session.teams, "Any"), query.team)),
    TEXTS.map(([name, label, placeholder]) => field(label, h("input", { name, placeholder, value: query[name] }))),
    h("button.normal", "Search"),
  );
  const setRows = split(main, signal, { title: "History", tools, onChange: () => read() });

  async function read(earlier = [], cursor = "") {
    try {
      const page = await get("/v1/cards", { ...query, cursor, limit: 50 }, { signal });
      const items = [...earlier, ...page.items];
      setRows(
        items.map((item) => row(item, { withStatus: true })),
        page.next && h("button.more", { onclick: () => read(items, page.next), "data-key": "more" }, "Older"),
        !items.length && empty("No action matches", "Try fewer filters."),
      );
    } catch (error) {
      if (!signal.aborted) setRows(empty("Cannot search", sentence(error.message)));
    }
  }

  read();
}

export default open;
