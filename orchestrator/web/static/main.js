// Starts whatever the page has a place for.

import "./actions.js";
import "./editing.js";
import "./forms.js";
import "./frame.js";
import "./notes.js";
import "./tokens.js";
import "./overview.js";
import { startGraph } from "./graph.js";
import { startGrid } from "./grid.js";
import { startLive } from "./live.js";
import { startLogs } from "./log.js";
import { startPanel } from "./panel.js";

document.body.hidden = false;
if (document.getElementById("panel")) startPanel();
if (document.getElementById("canvas")) startGraph();
if (document.getElementById("grid")) startGrid();
if (document.querySelector("#panel, #log-place")) startLogs();
if (document.querySelector("[data-live]")) startLive();
