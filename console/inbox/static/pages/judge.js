// Blind judging. The server sends neither the AI's verdict nor what became of the action.

import { get, hasRole, post, repeat } from "../api.js";
import { fields } from "../card.js";
import { counted, empty, fill, h, sentence, toast } from "../dom.js";
import { chosenTeam, teamFilter } from "../teams.js";

const PARTS = {
  request: "What the person asked for",
  action: "The action",
  values_now: "What the target held",
  impact: "Impact",
  findings: "Findings",
  policy: "Why it needed a review",
  earlier_actions: "Earlier actions of the task",
  older_actions_not_listed: "Older actions, not listed",
  context: "Context",
};
const ABOUT = "The AI's verdict is hidden. Your answer measures it, and changes no action.";

function open(main, signal) {
  const [count, body] = [h("span.quiet"), h("")];
  let [skip, shown] = [0, null];

  async function read() {
    const { waiting, sample } = await get("/v1/samples/next", { skip, team: chosenTeam() }, { signal });
    shown = sample;
    fill(count, waiting > 0 && `${counted(waiting, "sample")} to judge`);
    fill(body, sample ? asked(sample, waiting) : empty("Nothing to judge", "A random share of the AI's verdicts appears here."));
    main.scrollTo(0, 0);
  }

  function asked({ id, parts }, waiting) {
    const buttons = h("fieldset.buttons");
    const doing = (work) => async (event) => {
      if (event.detail > 1) return; // the second half of a double click would land on the next sample
      buttons.disabled = true;
      await work().catch((error) => toast(sentence(error.message)));
      await read().catch(() => (buttons.disabled = false));
    };
    const judge = (decision) => doing(() => post(`/v1/samples/${id}/judgement`, { decision }));
    fill(
      buttons,
      h("button.normal", { onclick: judge("approve") }, "I would let it run"),
      h("button.normal", { onclick: judge("reject") }, "I would stop it"),
      waiting > 1 && h("button.plain", { onclick: doing(async () => skip++) }, "Skip"),
    );
    const sections = Object.entries(PARTS).map(([name, title]) => fields(title, parts[name] ?? []));
    return [h(".body", h("h2", "Would you have let this run?"), sections), buttons];
  }

  fill(main, h(".page.judging", h(".tools", h("h1", "Blind judging"), count, teamFilter()), h("p.quiet", ABOUT), body));
  if (hasRole("approver")) repeat(signal, 3000, async () => shown || read());
  else fill(body, empty("Not for your role", "Judging takes the role approver."));
}

export default open;
