// Has a worker test a connection, and shows how that went.

import { make } from "./dom.js";
import { api } from "./server.js";

const OUTCOMES = {
  passed: ["good", "It works."],
  failed: ["bad", "It does not work."],
  untested: ["warn", "It cannot be tested."],
};

const withCode = (text) => text.split(/`([^`\n]+)`/).map((part, index) => (index % 2 ? make("code", {}, part) : part));

export async function showTest(output, setting, body) {
  const show = (tone, ...content) => {
    output.className = `notice whole verdict ${tone}`;
    output.replaceChildren(...content);
    output.scrollIntoView({ block: "nearest" });
  };
  show("plain", "A worker is testing it…");
  try {
    const result = await api("POST", `/connections/test${setting.query()}`, { conn_id: setting.name, ...body });
    const [tone, words] = OUTCOMES[result.outcome];
    const notes = [
      result.worker && `Tried on the worker ${result.worker}${result.bundle ? `, with the packages of ${result.bundle}` : ""}.`,
      result.team && !setting.team && `This is the team ${result.team}'s own, which its tasks get in place of the cluster's.`,
      body.fields && "Nothing has been saved.",
    ];
    show(tone, make("strong", {}, words), make("span", {}, ...withCode(result.message)), make("span", { className: "muted" }, notes.filter(Boolean).join(" ")));
  } catch (error) {
    show("warn", make("strong", {}, "It was not tested."), make("span", {}, error.message));
  }
}
