// The answers that need a few words from the person. A dialog stays open, with the reason, if its answer is refused.

import { field, fill, h, sentence, untrusted } from "./dom.js";

const REASONS = ["Wrong values", "Not what was asked for", "Not enough evidence", "Too risky", "Not now"];

export function ask({ title, about, content, button, tone = "primary", submit }) {
  const problem = h("p.problem", { role: "alert" });
  const confirm = h(`button.${tone}`, button);
  async function onsubmit(event) {
    event.preventDefault();
    if (confirm.disabled) return;
    confirm.disabled = true;
    fill(confirm, "Sending…");
    try {
      await submit(new FormData(event.target));
      dialog.close();
    } catch (error) {
      fill(problem, untrusted(sentence(error.message)));
      fill(confirm, button);
      confirm.disabled = false;
    }
  }
  const cancel = h("button.normal", { type: "button", onclick: () => dialog.close() }, "Cancel");
  const top = [h("h2", { id: "asking" }, title), about && h("p.quiet", untrusted(about))];
  const form = h("form", { onsubmit }, top, content, problem, h(".buttons", confirm, cancel));
  const dialog = h("dialog", { "aria-labelledby": "asking", onclose: () => dialog.remove() }, form);
  document.body.append(dialog);
  dialog.showModal();
}

/** Shows something once: closing the dialog takes it off the page. */
export function tell(title, content, afterwards) {
  // The second click of a double click, on the button that led here, must not close it.
  const close = h("button.normal", { onclick: (event) => event.detail > 1 && event.preventDefault() }, "Close");
  const form = h("form", { method: "dialog" }, h("h2", { id: "telling" }, title), content, h(".buttons", close));
  const dialog = h("dialog", { "aria-labelledby": "telling", onclose: () => dialog.remove() }, form);
  if (afterwards) dialog.addEventListener("close", afterwards);
  document.body.append(dialog);
  dialog.showModal();
}

export const note = (label) => field(label, h("input", { name: "note", maxlength: 450, autocomplete: "off" }));

export function choice(legend, name, options, chosen) {
  const option = ([value, label]) =>
    h("label.option", h("input", { type: "radio", name, value, required: true, checked: value === chosen }), label);
  return h("fieldset", h("legend", legend), options.map(option));
}

export function askWhyNot(button, about, send) {
  const presets = [...REASONS.map((reason) => [reason, reason]), ["", "Something else"]];
  ask({
    title: button,
    about,
    button,
    tone: "danger",
    content: [choice("The agent is told why", "preset", presets), note("Note (optional)")],
    submit: (form) => send([form.get("preset"), form.get("note").trim()].filter(Boolean).join(": ")),
  });
}

export function askForEdits(card, send) {
  const entries = card.editable.map((value) => {
    const rows = Math.min(10, value.text.split("\n").length + Math.floor(value.text.length / 60));
    const box = h("textarea", { rows, spellcheck: "false" }, value.text);
    const remove = h("input", { type: "checkbox", "aria-label": `Leave out ${value.name}` });
    remove.addEventListener("change", () => (box.disabled = remove.checked));
    const element = h(".editing", field(untrusted(value.name), box), h("label.leave-out", remove, "Leave out"));
    return { ...value, box, remove, element };
  });

  // The body is put together as text, because JavaScript would round a long number.
  function members(part, wrap) {
    const changed = entries.filter(
      (each) => each.part === part && !each.remove.checked && each.box.value !== each.text,
    );
    return `{${changed.map((each) => `${each.key}:${wrap(source(each))}`)}}`;
  }
  function source({ box, is_text: isText, name }) {
    if (isText) return JSON.stringify(box.value);
    try {
      JSON.parse(box.value);
    } catch {
      throw new Error(`the value of ${name} should be JSON, such as 12.5, true or "text in quotes"`);
    }
    return box.value;
  }
  ask({
    title: "Edit and approve",
    about:
      "The policy judges your version afresh, and earlier approvals no longer count. The agent is told what ran." +
      (card.keeps_secret ? " A [masked] that you leave in place keeps its true value." : ""),
    button: "Approve my version",
    content: [entries.map((each) => each.element), note("Note (optional)")],
    submit(form) {
      const remove = entries.filter((each) => each.remove.checked).map((e) => `${e.part}.${JSON.parse(e.key)}`);
      const rest = JSON.stringify({ digest: card.digest, reason: form.get("note"), remove }).slice(1);
      return send(`{"args":${members("args", (v) => v)},"diff":${members("diff", (v) => `{"to":${v}}`)},${rest}`);
    },
  });
}

/** `whyBlind` is set if the undo cannot see a later change, and so must be forced. */
export function askToUndo(item, whyBlind, send) {
  const force = h("input", { type: "checkbox", name: "force", required: true });
  ask({
    title: "Undo this?",
    about: `${item.headline} ${sentence(whyBlind ?? "if the target has changed since, nothing is written")}`,
    button: whyBlind ? "Force the undo" : "Undo",
    tone: whyBlind ? "danger" : "primary",
    content: [whyBlind && h("label.option", force, "Overwrite whatever the record holds now"), note("Why (optional)")],
    submit: (form) => send({ reason: form.get("note"), force: form.has("force") }),
  });
}
