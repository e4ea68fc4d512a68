// What needs a person, live.

import { get, line, repeat } from "../api.js";
import { empty, h, number, select } from "../dom.js";
import { moveTo, place } from "../place.js";
import { row } from "../rows.js";
import { split } from "../split.js";

const PAGE = 50;
const MOST = 1000;

function open(main, signal) {
  const order = place().query.get("order") === "deadline" ? "deadline" : "newest";
  const onchange = ({ target }) => moveTo({ query: { order: target.value } });
  const tools = select(
    { "aria-label": "Order", onchange },
    { newest: "Newest first", deadline: "Ending soonest" },
    order,
  );
  let queue,
    doubts = { items: [] },
    limit = PAGE;
  const setRows = split(main, signal, { title: "Needs you", tools, advances: true, onChange: readDoubts });

  function draw() {
    if (!queue) return;
    const more = () => ((limit = Math.min(MOST, limit + 2 * PAGE)), readQueue(0));
    const total = queue.total + doubts.items.length;
    line.dispatchEvent(new CustomEvent("count", { detail: total }));
    document.title = `${total ? `(${number(total)}) ` : ""}Queue · signoff`;
    setRows(
      doubts.items.map((item) => row(item)),
      doubts.next && h("a.more", { href: "#/history?status=in_doubt" }, "More are in doubt"),
      queue.items.map((item) => row(item)),
      queue.more > 0 &&
        h("button.more", { onclick: more, disabled: limit === MOST, "data-key": "more" }, `${number(queue.more)} more`),
      !total && empty("Nothing needs you", "New requests appear here as they arrive."),
    );
  }

  async function readQueue(wait) {
    const asked = limit;
    const answer = await get("/v1/queue", { order, limit, wait, unless: queue?.state ?? "" }, { signal });
    if (asked !== limit) return;
    queue = answer;
    draw();
  }

  async function readDoubts() {
    const before = JSON.stringify(doubts.items);
    doubts = await get("/v1/cards", { in_doubt: true, limit: 10 }, { signal }).catch(() => doubts);
    if (JSON.stringify(doubts.items) !== before) draw();
  }

  repeat(signal, 150, () => readQueue(line.connected ? 25 : 0));
  repeat(signal, 3000, readDoubts);
}

export default open;
