// The viewer of a log. Its controls only change the address, and it then shows what that asks for.

import { navigate, query } from "./address.js";
import { announce, on, when } from "./dom.js";
import { LogSearch } from "./log_search.js";
import { factsOf, LogWindow } from "./log_window.js";
import { repeat, textReader } from "./polling.js";

const TYPING_MS = 250;
/** What the address says about a log, which means nothing for another one. */
export const LOG_VIEW = { attempt: null, q: null, match: null, level: null, at: null, whole: null };

let viewer = null;

export function startLogs() {
  repeat(async () => {
    const element = document.querySelector(".log-viewer");
    if (element !== viewer?.element) viewer = element && new LogViewer(element);
    while (element?.isConnected && !element.closest("[hidden]") && (await viewer.step()));
  });
  when("navigated", () => viewer?.fillControls());

  let typing;
  const searchFor = (q) => {
    clearTimeout(typing);
    // Without a search, the reader stays where it has led.
    const at = q ? null : viewer.element.querySelector(".focus")?.dataset.at;
    viewer.go({ q: q || null, match: q ? 1 : null, at });
  };
  on("input", '.log-viewer [name="q"]', (field) => {
    clearTimeout(typing);
    typing = setTimeout(() => field.isConnected && searchFor(field.value), TYPING_MS);
  });
  on("keydown", '.log-viewer [name="q"]', ({ value }, { key, shiftKey }) => {
    if (key !== "Enter") return;
    if (value === (query().get("q") ?? "")) viewer.stepMatch(shiftKey ? -1 : 1);
    else searchFor(value);
  });
  on("click", "[data-log-step]", ({ dataset }) => viewer.stepMatch(Number(dataset.logStep)));
  on("change", '.log-viewer [name="level"]', ({ value }) => {
    viewer.go({ level: value || null, match: query().has("q") ? 1 : null, at: null });
  });
  on("click", "[data-log-at]", (control, event) => {
    event.preventDefault();
    const unfiltered = control.matches(".context") ? { level: null } : {};
    viewer.go({ at: control.dataset.logAt || null, match: null, ...unfiltered });
  });
  on("click", "[data-log-page]", ({ parentElement: log, dataset }) => {
    log.scrollBy(0, log.clientHeight * (dataset.logPage === "after" ? 1 : -1));
    announce("changed");
  });
  on("click", "[data-log-whole]", () => viewer.go({ whole: "true", at: null }));
}

class LogViewer {
  #window;
  #readers = { lines: textReader(), matches: textReader() };
  #search = null;
  #searched = null; // the text and the level that were counted
  #opened = null; // what the address asked for when these lines were opened

  constructor(element) {
    this.element = element;
    this.#window = new LogWindow(this.#part(".log"));
    this.fillControls();
    const given = this.#part(".excerpt");
    if (given) this.#window.show(given);
    if (given && !query().has("match")) this.#opened = wish();
    let wasShort = null;
    this.#window.scroller.addEventListener("scroll", () => {
      const side = this.#window.facts && this.#window.shortSide;
      if (side && side !== wasShort) announce("changed");
      wasShort = side;
    });
  }

  #part(selector) {
    return this.element.querySelector(selector);
  }

  fillControls() {
    for (const field of this.element.querySelectorAll("[name]")) {
      if (field !== document.activeElement) field.value = query().get(field.name) ?? "";
    }
  }

  /** The try and the copy are named too, so that neither changes under the reader's hands. */
  go(changes) {
    const attempt = new URLSearchParams(this.element.dataset.keep.split("?")[1]).get("attempt");
    const whole = this.#window.facts?.copy === "restored" ? { whole: "true" } : {};
    this.#opened = null;
    navigate({ attempt, ...whole, ...changes }, { replace: true });
  }

  stepMatch(step) {
    if (!this.#search?.total) return;
    const { total, hasLater } = this.#search;
    const next = Number(query().get("match")) + step;
    if (next < 1 && hasLater) return; // the last one is not known yet
    this.go({ match: next < 1 ? total : next > total && !hasLater ? 1 : next, at: null });
  }

  /** Does the most urgent thing. Resolves to whether another is due at once. */
  async step() {
    this.#chooseSearch();
    const isBusy = await this.#work();
    this.#report();
    return isBusy;
  }

  #chooseSearch() {
    const searched = JSON.stringify([query().get("q"), query().get("level")]);
    if (searched === this.#searched) return;
    this.#searched = searched;
    this.#search = query().get("q") ? new LogSearch(async (asked) => JSON.parse(await this.#ask("matches", asked))) : null;
    this.#report();
  }

  async #work() {
    const [view, search, wanted] = [this.#window, this.#search, wish()];
    const number = Number(query().get("match"));
    const match = search?.locate(number);
    if (search?.hasLater && number && !match) await search.countOn();
    else if (wanted !== this.#opened) {
      this.#opened = wanted;
      await this.#open(match ?? { at: query().get("at") });
    } else if (view.shortSide) await this.#extend(view.shortSide);
    else if (search?.hasLater) await search.countOn();
    else {
      if (search && !search.hasEnded) await search.countOn();
      const mayGrow = !view.facts.hasEnded && !view.facts.hasLater;
      if (mayGrow && (view.isFollowing || view.hasRoom)) await this.#extend("after");
      return false;
    }
    return true;
  }

  async #open(place) {
    if (this.#window.facts?.copy === "cut") this.#part(".place").textContent = "Reading…";
    try {
      this.#window.show(await this.#lines(place));
    } catch (error) {
      this.#opened = null;
      throw error;
    }
    // The remote store has answered since the count began.
    if (this.#search?.copy && this.#search.copy !== this.#window.facts.copy) this.#opened = this.#searched = null;
  }

  async #extend(side) {
    const view = this.#window;
    const excerpt = await this.#lines(side === "after" ? { after: view.facts.end } : { before: view.facts.start });
    const { copy, hasLater } = factsOf(excerpt);
    // It was cut after its upload, or its restored copy has gone: the offsets are no longer the same.
    if (copy !== view.facts.copy) this.#opened = this.#searched = null;
    else if (side === "before") view.prepend(excerpt);
    else if (hasLater && view.isFollowing) await this.#open({ at: "end" }); // it grows faster than anyone reads
    else view.append(excerpt);
  }

  #ask(what, asked) {
    const [route, ids] = this.element.dataset.keep.split("?");
    const view = ["q", "level", "whole"].map((key) => [key, query().get(key)]);
    const given = [...view, ...Object.entries(asked)].filter(([, value]) => value !== null && value !== "");
    return this.#readers[what](`${route}/${what}?${ids}&${new URLSearchParams(given)}`);
  }

  async #lines(asked) {
    const html = await this.#ask("lines", asked);
    return new DOMParser().parseFromString(html, "text/html").querySelector(".excerpt");
  }

  #report() {
    const say = (selector, text) => this.#part(selector).textContent === text || (this.#part(selector).textContent = text);
    say("output", this.#search?.describe(Number(query().get("match"))) ?? "");
    for (const button of this.element.querySelectorAll("[data-log-step]")) button.disabled = !this.#search?.total;
    const { facts } = this.#window;
    if (!facts) return;
    this.#part('[data-log-at=""]').hidden = !facts.hasFailed;
    this.#part(".cut").hidden = facts.copy !== "cut";
    this.#part(".trouble").hidden = !facts.trouble;
    say(".trouble", facts.trouble ?? "");
    say(".place", describePlace(this.#window));
  }
}

const wish = () => JSON.stringify(Object.keys(LOG_VIEW).map((key) => query().get(key)));

function describePlace({ facts: { start, end, size, hasLater, hasEnded }, isEmpty, isFollowing }) {
  const live = hasEnded ? "" : isFollowing ? " Following." : " The try goes on; End follows it.";
  if (!size) return `Nothing has been printed.${live}`;
  if (start || hasLater) {
    const [from, to] = [start, hasLater ? end : size].map((offset) => Math.floor((100 * offset) / size));
    return `${from === to ? `At ${to}%` : `From ${from}% to ${to}%`} of ${sizeInWords(size)}.${live}`;
  }
  const filtered = `${isEmpty ? "No line has" : "All lines of"} that level, in`;
  return `${query().has("level") ? filtered : "The whole log,"} ${sizeInWords(size)}.${live}`;
}

function sizeInWords(bytes) {
  if (bytes < 1024) return `${bytes} bytes`;
  return bytes < 2 ** 20 ? `${Math.round(bytes / 1024)} KB` : `${(bytes / 2 ** 20).toFixed(1)} MB`;
}
