// Stopping the executor, and letting it go on.

import { get, hasRole, hasRoleIn, post, repeat, session } from "../api.js";
import { ask, choice, note } from "../dialogs.js";
import { counted, empty, field, fill, h, moment, select, toast, untrusted } from "../dom.js";
import { chosenTeam, teamFilter, teamOptions } from "../teams.js";

const KINDS = [
  ["all", "Everything"],
  ["agent", "One agent"],
  ["type", "One type of action"],
  ["connector", "One connector"],
];
const HELD = [
  ["release", "Run them"],
  ["reject", "Reject them"],
];

function open(main, signal) {
  const [list, disabled] = [h(""), !hasRole("operator")];
  let drawn;

  async function change(path, body, said) {
    await post(path, body);
    toast(said);
    await read();
  }

  function whose() {
    const teams = session.teams.filter((team) => hasRoleIn(team, "operator"));
    const options = teamOptions(teams, "The whole company");
    if (!hasRoleIn(null, "operator")) delete options[""];
    return teams.length > 0 && field("In which team", select({ name: "team" }, options, chosenTeam()));
  }

  const halt = () =>
    ask({
      title: "Halt",
      button: "Halt now",
      tone: "danger",
      content: [
        whose(),
        choice("What to stop", "kind", KINDS, "all"),
        field("Its name, or a pattern such as crm.*", h("input", { name: "name" })),
        note("Why (optional)"),
      ],
      submit(form) {
        const [kind, name] = [form.get("kind"), form.get("name").trim()];
        if ((kind === "all") === Boolean(name))
          throw new Error(name ? "say what this is the name of" : `name the ${kind}`);
        const team = form.get("team") || undefined;
        return change("/v1/halt", { team, reason: form.get("note"), ...(name && { [kind]: name }) }, "Halted.");
      },
    });

  const resume = ({ scope, agent, type, connector, team }) =>
    ask({
      title: `Resume ${scope}`,
      button: "Resume",
      content: [choice("The actions that it holds", "held", HELD), note("Why (optional)")],
      submit: (form) =>
        change("/v1/resume", { agent, type, connector, team, held: form.get("held"), reason: form.get("note") }, "Resumed."),
    });

  const entry = (each) =>
    h(
      ".halt",
      h(
        "",
        h("h2", each.scope),
        h(
          "p.quiet",
          `By ${each.by}, `,
          moment(Date.parse(each.at)),
          ` · holds ${counted(each.held, "action")}${each.held_more ? " or more" : ""}`,
        ),
        h("p", untrusted(each.reason)),
      ),
      h("button.normal", { disabled: !each.can_resume, "data-key": each.scope, onclick: () => resume(each) }, "Resume"),
    );

  async function read() {
    const { items } = await get("/v1/halts", { team: chosenTeam() }, { signal });
    if (drawn !== JSON.stringify(items))
      fill(list, items.length ? items.map(entry) : empty("Nothing is halted", "Approved actions run at once."));
    drawn = JSON.stringify(items);
  }

  const about = `A halt starts no more calls. What is approved waits, and can expire.${disabled ? " It takes the role operator." : ""}`;
  fill(
    main,
    h(
      ".page",
      h(".tools", h("h1", "Halts"), teamFilter(), h("button.danger", { disabled, onclick: halt }, "Halt…")),
      h("p.quiet", about),
      list,
    ),
  );
  repeat(signal, 3000, read);
}

export default open;
