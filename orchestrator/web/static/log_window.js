// The lines of a log that the browser holds: never more than a few pages, around what is read.

const MOST_LINES = 1500;
const MOST_CHARACTERS = 600_000;
const NEAR_THE_END = 40;

export class LogWindow {
  /** What the server last said of the log, with the offsets at which these lines start and end. */
  facts = null;
  #excerpt;

  constructor(scroller) {
    this.scroller = scroller;
    [this.earlier, this.later] = scroller.querySelectorAll("[data-log-page]");
    // A banner that appears above must not push the last lines out of sight.
    let height = scroller.clientHeight;
    new ResizeObserver(() => {
      const lost = height - scroller.clientHeight;
      if (lost > 0 && this.#below - lost < NEAR_THE_END) scroller.scrollTop += lost;
      height = scroller.clientHeight;
    }).observe(scroller);
  }

  get #below() {
    return this.scroller.scrollHeight - this.scroller.scrollTop - this.scroller.clientHeight;
  }

  get isEmpty() {
    return !this.#excerpt.firstChild;
  }

  get #hasSelection() {
    const selection = getSelection();
    return !selection.isCollapsed && this.scroller.contains(selection.anchorNode);
  }

  /** Whether the reader is at the end of the log, and so wants to see what is added. */
  get isFollowing() {
    return !this.facts.hasLater && this.#below < NEAR_THE_END && !this.#hasSelection;
  }

  /** Whether a page can be added without any line being dropped. */
  get hasRoom() {
    return this.#excerpt.childElementCount < MOST_LINES * 0.75 && this.#excerpt.textContent.length < MOST_CHARACTERS * 0.75;
  }

  /** The side on which the reader is about to run out of lines, if there is one. */
  get shortSide() {
    const margin = this.scroller.clientHeight / 2;
    if (!margin) return null;
    if (this.facts.hasLater && this.#below < margin) return "after";
    return this.facts.start > 0 && this.scroller.scrollTop < margin ? "before" : null;
  }

  /** Shows these lines alone, at the one that they are about, or else at their end. */
  show(excerpt) {
    this.#excerpt?.remove();
    this.later.before((this.#excerpt = excerpt));
    this.#note(factsOf(excerpt));
    const { scroller } = this;
    const target = excerpt.querySelector("mark[aria-current]") ?? excerpt.querySelector(".focus");
    // Below the middle, as what led to a line is above it.
    const top = target && target.getBoundingClientRect().top - scroller.getBoundingClientRect().top;
    scroller.scrollTop = target ? scroller.scrollTop + top - 0.65 * scroller.clientHeight : scroller.scrollHeight;
  }

  /** Adds earlier lines and drops the last ones, while those in view stay where they are. */
  prepend(excerpt) {
    this.#holdingStill(() => {
      this.#excerpt.prepend(...excerpt.children);
      this.#note({ ...this.facts, start: factsOf(excerpt).start });
    });
    this.#trim("lastChild", (gone) => ({ end: Number(gone.dataset.at), hasLater: true }));
  }

  /** Adds later lines and drops the first ones. Only a reader who follows the end is moved. */
  append(excerpt) {
    const [lines, fresh, follows] = [this.#excerpt, factsOf(excerpt), this.isFollowing];
    const isNews = this.facts.hasLater || fresh.size !== this.facts.size;
    this.#note({ ...fresh, start: this.facts.start });
    if (!isNews) return;
    if (lines.lastChild?.dataset.at >= fresh.start) lines.lastChild.remove(); // it has grown
    lines.append(...excerpt.children);
    if (follows) this.scroller.scrollTop = this.scroller.scrollHeight;
    this.#holdingStill(() => this.#trim("firstChild", () => ({ start: Number(lines.firstChild.dataset.at) })));
  }

  #holdingStill(changeAbove) {
    const below = this.#below;
    changeAbove();
    const moved = this.#below - below;
    if (moved) this.scroller.scrollTop += moved;
  }

  #trim(end, factsWithout) {
    const lines = this.#excerpt;
    let gone = null;
    let characters = lines.textContent.length;
    for (let count = lines.childElementCount; count > MOST_LINES || characters > MOST_CHARACTERS; count--) {
      (gone = lines[end]).remove();
      characters -= gone.textContent.length;
    }
    if (gone) this.#note({ ...this.facts, ...factsWithout(gone) });
  }

  #note(facts) {
    this.facts = facts;
    this.earlier.hidden = !facts.start;
    this.later.hidden = !facts.hasLater;
  }
}

export function factsOf({ dataset }) {
  const [start, end, size] = [dataset.start, dataset.end, dataset.size].map(Number);
  const [hasLater, hasEnded, hasFailed] = ["later", "ended", "failed"].map((flag) => flag in dataset);
  return { start, end, size, hasLater, hasEnded, hasFailed, copy: dataset.copy, trouble: dataset.trouble };
}
