// Who decides what, and how often the AI reviewer is wrong.

import { get, hasRoleIn, post, repeat } from "../api.js";
import { ask, note } from "../dialogs.js";
import { chip, counted, fill, h, notice, number, select, sentence, toast, untrusted } from "../dom.js";
import { place } from "../place.js";
import { choose, chosenTeam, teamFilter } from "../teams.js";

const PERIODS = { "15m": "Last 15 minutes", "1h": "Last hour", "24h": "Last 24 hours", "7d": "Last 7 days" };
const KINDS = { rule: "Rules", ai: "AI reviewer", human: "People" };
const DECISIONS = {
  approve: ["good", "Passed"],
  escalate: ["warn", "Escalated"],
  edit: ["info", "Edited"],
  reject: ["bad", "Rejected"],
};
const FUNNEL = {
  proposed: "Proposed",
  past_rules: "Escalated by the rules",
  to_reviewer: "Judged by the AI",
  to_people: "Reached people",
  rejected_by_people: "Rejected by people",
};

const sum = (counts) => Object.values(counts).reduce((a, b) => a + b, 0);
const percent = (share) => `${+(100 * share).toFixed(1)}%`;
const seconds = (s) => (s < 120 ? `${s.toFixed(1)} s` : s < 7200 ? `${Math.round(s / 60)} min` : `${Math.round(s / 3600)} h`);
const panel = (title, ...content) => h("section.panel", h("h2", title), content);

// The page's security policy allows no style attribute, but a script may set properties.
function sized(element, style) {
  Object.assign(element.style, style);
  return element;
}

function table(names, rows, otherwise) {
  if (!rows.length) return h("p.quiet", otherwise);
  const head = h("tr", names.map((name) => h("th", { scope: "col" }, name)));
  return h("table", h("thead", head), h("tbody", rows.map((cells) => h("tr", cells.map((cell) => h("td", cell))))));
}

function rates(kind, { rates: all, since, step_ms: step }) {
  const { total, steps } = all[kind];
  const shown = Object.keys(DECISIONS).filter((decision) => decision !== (kind === "human" ? "escalate" : "edit"));
  const format = { hour: "2-digit", minute: "2-digit", ...(step >= 3_600_000 && { weekday: "short" }) };
  const time = (index) => new Date(Date.parse(since) + index * step).toLocaleString([], format);
  const told = (counts) => shown.map((each) => `${DECISIONS[each][1]} ${number(counts[each])}`).join(", ");
  const column = (counts, index) =>
    h(
      ".column",
      { title: `${time(index)}: ${told(counts)}` },
      shown.map((each) => counts[each] && sized(h(`.mark.${DECISIONS[each][0]}`), { flexGrow: counts[each] })),
    );
  const share = (each) =>
    h(`.${DECISIONS[each][0]}`, h("dt", DECISIONS[each][1]), h("dd", sum(total) ? percent(total[each] / sum(total)) : "–"));
  return panel(
    [KINDS[kind], h("span.source", counted(sum(total), "decision"))],
    h("dl.shares", shown.map(share)),
    h(".columns", { role: "img", "aria-label": `Shares over time. In all: ${told(total)}` }, steps.map(column)),
    h(".axis", h("span", time(0)), h("span", "now")),
  );
}

function funnel(counts) {
  const stage = ([name, label]) =>
    h(
      ".measure",
      h("span", label),
      h(".track", sized(h(".mark.info"), { width: percent(counts[name] / (counts.proposed || 1)) })),
      h("strong", number(counts[name])),
    );
  return panel("Funnel", Object.entries(FUNNEL).map(stage));
}

function interval(label, { count, of, rate, low, high }, what) {
  const range = sized(h(".range"), { left: percent(low), width: percent(high - low) });
  const point = sized(h(".point"), { left: percent(rate) });
  return h(
    ".measure",
    h("span", label),
    h(".track", of && [range, point]),
    h("strong", of ? percent(rate) : "–"),
    h("span.source", of ? `${count} of ${of} judged ${what}; 95% interval ${percent(low)} to ${percent(high)}` : `No ${what} judged yet`),
  );
}

function errors({ reviewers, samples_waiting: waiting, service }) {
  const one = ({ model, prompt_version: version, miss, false_block: falseBlock, probes }) => [
    h("h3", untrusted(model), h("span.source", `prompt ${version}`)),
    interval("Miss rate", miss, "passes"),
    interval("False-block rate", falseBlock, "blocks"),
    h("p.quiet", probes.asked ? `Probes: ${probes.wrong} wrong and ${probes.errors} unanswered, of ${probes.asked}.` : "No probes yet."),
  ];
  return panel(
    ["How often the AI is wrong", waiting > 0 && h("a", { href: "#/judge" }, `Judge ${counted(waiting, "sample")}`)],
    reviewers.map(one),
    !reviewers.length && h("p.quiet", service.configured ? "It has not started yet." : "No AI reviewer is configured, so L2 goes to people."),
  );
}

function rules(list) {
  const row = (each) => [
    each.rule ? h("code", untrusted(each.rule)) : "No rule matched",
    ...[each.asked, each.approved, each.rejected_or_edited].map(number),
  ];
  const names = ["Rule", "Asked people", "Approved", "Rejected or edited"];
  return panel("Noisiest rules", table(names, list.map(row), "No rule has asked a person."));
}

function people(list) {
  const row = (each) => [
    [untrusted(each.name), " ", each.rubber_stamps && chip("warn", "Approves everything within seconds")],
    number(each.decisions),
    percent(each.approval_rate),
    seconds(each.median_seconds),
  ];
  const names = ["Person", "Decisions", "Approved", "Median wait"];
  return panel("Approvers", table(names, list.map(row), "Nobody has decided anything."));
}

function open(main, signal) {
  const chosen = place().query.get("since");
  const [since, body] = [Object.hasOwn(PERIODS, chosen) ? chosen : "1h", h("")];

  const restore = () =>
    ask({
      title: "Restore the AI reviewer",
      about: "It decides L2 actions again at once. Only its verdicts from now on can take it out again.",
      button: "Restore",
      content: note("What was put right (optional)"),
      async submit(form) {
        await post("/v1/reviewer/service", { in_service: true, reason: form.get("note") });
        toast("Restored.");
        await read();
      },
    });

  const outOfService = ({ by, reason }) =>
    notice(
      "bad",
      h("span", h("strong", "The AI reviewer is out of service, so L2 goes to people. "), untrusted(sentence(reason || `by ${by}`))),
      h("button.normal", { disabled: !hasRoleIn(null, "operator"), "data-key": "restore", onclick: restore }, "Restore…"),
    );

  async function read() {
    const figures = await get("/v1/figures", { since, team: chosenTeam() }, { signal });
    fill(
      body,
      !figures.service.in_service && outOfService(figures.service),
      h(".panels", Object.keys(KINDS).map((kind) => rates(kind, figures))),
      h(".panels.pairs", errors(figures), funnel(figures.funnel), rules(figures.noisiest_rules), people(figures.people)),
    );
  }

  const onchange = (event) => choose("since", event.target.value);
  const period = select({ "aria-label": "Period", onchange }, PERIODS, since);
  fill(main, h(".page.dashboard", h(".tools", h("h1", "Dashboard"), teamFilter(), period), body));
  repeat(signal, 15_000, read);
}

export default open;
