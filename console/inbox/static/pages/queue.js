// What needs a person, live.

import { get, line, repeat } from "../api.js";
import { empty, h, notice, number, select } from "../dom.js";
import { moveTo, place } from "../place.js";
import { row } from "../rows.js";
import { split } from "../split.js";

const PAGE = 50;
const MOST = 1000;

function open(main, signal) {
  const order = place().query.get("order") === "deadline" ? "deadline" : "newest";
  const team = place().query.get("team") ?? "";
  const choice = (label, name, options, chosen) => {
    const onchange = ({ target }) => {
      const query = place().query;
      if (target.value) query.set(name, target.value);
      else query.delete(name);
      moveTo(name === "team" ? { query, id: "" } : { query });
    };
    return select({ "aria-label": label, onchange }, options, chosen);
  };
  const tools = choice("Order", "order", { newest: "Newest first", deadline: "Ending soonest" }, order);
  let queue,
    teamChoice,
    doubts = { items: [] },
    shown = { limit: PAGE, offset: 0 };
  const setRows = split(main, signal, { title: "Needs you", tools, advances: true, onChange: readDoubts });

  function offerTeams() {
    if (teamChoice || (queue.teams.length < 2 && !team)) return;
    const names = Object.fromEntries([...queue.teams, team].filter(Boolean).map((name) => [name, name]));
    tools.before((teamChoice = choice("Team", "team", { "": "All teams", ...names }, team)));
  }

  function draw() {
    if (!queue) return;
    const { limit, offset } = shown;
    const show = (key, label, next) =>
      h("button.more", { onclick: () => ((shown = next), readQueue(0)), "data-key": key }, label);
    const later =
      limit < MOST ? { limit: Math.min(MOST, limit + 2 * PAGE), offset } : { limit: PAGE, offset: offset + MOST };
    const total = queue.total + doubts.items.length;
    line.dispatchEvent(new CustomEvent("count", { detail: total }));
    document.title = `${total ? `(${number(total)}) ` : ""}Queue · signoff`;
    offerTeams();
    setRows(
      doubts.items.map((item) => row(item)),
      doubts.next && h("a.more", { href: "#/history?status=in_doubt" }, "More are in doubt"),
      offset > 0 && show("first", `Back to the first ${number(offset)}`, { limit: PAGE, offset: 0 }),
      queue.items.map((item) => row(item)),
      queue.more > 0 && show("more", `${number(queue.more)} more`, later),
      queue.unlisted > 0 &&
        notice("warn", `${number(queue.unlisted)} more from a flood are listed as earlier ones are decided.`),
      !total && empty("Nothing needs you", "New requests appear here as they arrive."),
    );
  }

  async function readQueue(wait) {
    const asked = shown;
    const answer = await get("/v1/queue", { order, team, ...asked, wait, unless: queue?.state ?? "" }, { signal });
    if (asked !== shown) return;
    queue = answer;
    draw();
  }

  async function readDoubts() {
    const before = JSON.stringify(doubts.items);
    doubts = await get("/v1/cards", { in_doubt: true, team, limit: 10 }, { signal }).catch(() => doubts);
    if (JSON.stringify(doubts.items) !== before) draw();
  }

  repeat(signal, 150, () => readQueue(line.connected ? 25 : 0));
  repeat(signal, 3000, readDoubts);
}

export default open;
