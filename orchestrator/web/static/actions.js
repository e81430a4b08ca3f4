// Buttons that change something.

import { ask, complain } from "./dialog.js";
import { announce, byId, make, on } from "./dom.js";
import { api } from "./server.js";
import { unpause } from "./unpause.js";

function onPress(selector, act) {
  on("click", selector, async (button) => {
    try {
      // A copy, since the page may be refreshed while a question is open.
      await act({ ...button.dataset }, button);
    } catch (error) {
      complain(error.message);
    }
    announce("changed");
  });
}

function noteIfDelayed(effect) {
  if (effect?.applied === false) complain("No coordinator is leading. This takes effect as soon as one is.");
}

onPress("[data-call]", async ({ call, route, question }, button) => {
  if (await ask(question, button.textContent)) noteIfDelayed(await api(call, route));
});

onPress("[data-reveal]", async ({ reveal }) => {
  const { key, value } = await api("GET", reveal);
  await ask(key, "", make("pre", { className: "value" }, value));
});

onPress("[data-pause]", async ({ pause: route }, button) => {
  await (button.getAttribute("aria-checked") === "true" ? api("PATCH", route, { paused: true }) : unpause(route));
});

onPress("[data-unpause]", ({ unpause: route }) => unpause(route));

onPress("[data-change]", async ({ change, route, name, at, to }) => {
  const wish = { task: name, map_index: at && Number(at), state: to };
  const preview = make("div", { className: "stack" });
  let previews = 0;

  async function showPreview() {
    const mine = ++previews;
    byId("dialog-yes").disabled = true;
    const { tasks } = await api("POST", `${route}/${change}`, { ...wish, dry_run: true });
    if (mine !== previews) return;
    const count = `This touches ${tasks.length || "no"} task${tasks.length === 1 ? "" : "s"}.`;
    const list = tasks.length ? [make("pre", { className: "value" }, tasks.join("\n"))] : [];
    preview.replaceChildren(make("p", {}, count), ...list);
    byId("dialog-yes").disabled = !tasks.length;
  }

  function option(key, label, checked = false) {
    wish[key] = checked;
    const onchange = ({ target }) => {
      wish[key] = target.checked;
      showPreview().catch((error) => preview.replaceChildren(error.message));
    };
    return make("label", { className: "check" }, make("input", { type: "checkbox", checked, onchange }), label);
  }

  const options = name ? [option("downstream", "And every task below it", !to)] : [];
  if (!to) options.push(option("only_failed", "Only what failed"), option("latest", "Move the run to the newest code"));
  const subject = name ? name + (at ? `[${at}]` : "") : "the whole run";
  const title = to ? `Mark ${subject} as ${to}?` : `Run ${subject} again?`;
  const answer = ask(title, to ? "Mark" : "Clear", ...options, preview);
  showPreview().catch((error) => preview.replaceChildren(error.message));
  if (await answer) noteIfDelayed(await api("POST", `${route}/${change}`, wish));
});
