// Switching a DAG on. It asks only if many runs would follow, or if the version of Airflow must be chosen.

import { ask } from "./dialog.js";
import { byId, make } from "./dom.js";
import { api } from "./server.js";

export async function unpause(route) {
  const { dag_id: id, file, on_unpause: readings } = await api("GET", route);
  const wish = { paused: false };
  const question = (...body) => ask(`Switch ${id} on?`, "Switch on", ...body);

  function choice(reading) {
    const onchange = () => {
      wish.airflow = reading.airflow;
      byId("dialog-yes").disabled = false;
    };
    return make("label", { className: "check" }, make("input", { type: "radio", name: "airflow", onchange }), describe(reading));
  }

  let answer = true;
  if (readings.length > 1) {
    const doubt = make("p", {}, `Nothing in ${file} says which Airflow it is for, and that decides its dates. Choose one.`);
    answer = question(doubt, ...readings.toSorted((a, b) => a.airflow - b.airflow).map(choice));
    byId("dialog-yes").disabled = true;
  } else if (readings[0].runs_due > 1 || readings[0].more || readings[0].unknown) {
    answer = question(make("p", {}, describe(readings[0])));
  }
  if (await answer) await api("PATCH", route, wish);
}

function describe({ airflow, more, unknown, runs_due: due, first_logical_date: first }) {
  if (unknown) return `As Airflow ${airflow}: which runs will follow is not known. ${unknown}`;
  const count = `${more ? "more than " : ""}${due} ${due === 1 ? "run starts" : "runs start"} at once`;
  return `As Airflow ${airflow}: ${count}.${first ? ` The first is for ${first.slice(0, 16).replace("T", " ")}.` : ""}`;
}
