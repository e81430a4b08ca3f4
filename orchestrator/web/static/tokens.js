// Creating and revoking tokens, and granting them roles.

import { ask, complain, confirm } from "./dialog.js";
import { announce, make, on } from "./dom.js";
import { api } from "./server.js";
import { onSubmit } from "./submitting.js";

const routeOf = (name) => `/tokens/${encodeURIComponent(name)}`;

/** `send` gets the fields that are not empty. */
function onFilled(selector, send) {
  onSubmit(selector, async (form) => {
    const typed = [...new FormData(form)].map(([name, value]) => [name, value.trim()]);
    await send(Object.fromEntries(typed.filter(([, value]) => value)));
    form.reset();
    announce("changed");
  });
}

onFilled("#new-token", async ({ seconds, ...wish }) => {
  const { token } = await api("POST", "/tokens", { ...wish, seconds: seconds && JSON.parse(seconds) });
  const shown = make("pre", { className: "value" }, token);
  const status = make("span", { className: "muted", role: "status" });
  const onclick = () => {
    getSelection().selectAllChildren(shown);
    // The Clipboard API is missing on a page that is served over plain HTTP.
    status.textContent = document.execCommand("copy") ? "Copied." : "It is selected: copy it from there.";
  };
  const copy = make("button", { type: "button", className: "primary", onclick }, "Copy");
  const note = make("p", {}, "Copy it now: it is not stored, and is not shown again.");
  ask(`The token of ${wish.name}`, "", note, shown, make("div", { className: "row" }, copy, status));
});

onFilled("#grant", async ({ token, role, team, all_teams, runs_only }) => {
  await api("POST", `${routeOf(token)}/grants`, { role, team, all_teams: !!all_teams, runs_only: !!runs_only });
  confirm(`${token} is now ${role} in ${team ?? "all teams"}.`);
});

async function remove(button, question, route, done) {
  const { warning } = button.dataset;
  const content = [make("p", {}, "That holds from its next request on."), ...(warning ? [make("p", { className: "notice warn" }, warning)] : [])];
  if (!(await ask(question, button.textContent, ...content))) return;
  await api("DELETE", route).then(() => confirm(done), (error) => complain(error.message));
  announce("changed");
}

on("click", "[data-revoke]", (button) => {
  const { token } = button.closest("tr").dataset;
  remove(button, `Revoke the token ${token}?`, routeOf(token), `Revoked the token ${token}.`);
});

on("click", "[data-take-back]", (button) => {
  const [{ token }, { takeBack: grant, team }] = [button.closest("tr").dataset, button.dataset];
  const which = new URLSearchParams(team ? { team } : { all_teams: true });
  remove(button, `Take ${grant} from ${token}?`, `${routeOf(token)}/grants?${which}`, `${token} is no longer ${grant}.`);
});
