// The matches of one search. The server counts them block by block, and only the counts are kept.

export class LogSearch {
  #counts = [];
  #next = null;
  #fetchTally;
  /** Whether some of what the log has now is not counted. */
  hasLater = true;
  hasEnded = false;
  /** The copy of the log in which the count began. */
  copy = null;

  constructor(fetchTally) {
    this.#fetchTally = fetchTally;
  }

  get total() {
    return this.#counts.reduce((sum, count) => sum + count, 0);
  }

  async countOn() {
    const tally = await this.#fetchTally({ block: this.#next });
    this.copy ??= tally.copy;
    this.#counts.splice(this.#next ?? 0, Infinity, ...tally.counts);
    [this.#next, this.hasLater, this.hasEnded] = [tally.next_block, tally.has_later, tally.has_ended];
  }

  /** Where the server finds the match of this number, from 1. Null if there are not that many. */
  locate(number) {
    let position = number - 1;
    for (const [block, count] of this.#counts.entries()) {
      if (position >= 0 && position < count) return { block, position };
      position -= count;
    }
    return null;
  }

  describe(number) {
    const { total, hasLater } = this;
    if (!total) return hasLater ? "Searching…" : "No matches";
    const all = `${total.toLocaleString("en")}${hasLater ? "+" : ""} match${total === 1 ? "" : "es"}`;
    return this.locate(number) ? `${number.toLocaleString("en")} of ${all}` : all;
  }
}
