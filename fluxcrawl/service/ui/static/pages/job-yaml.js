// The editor for a new job, which has the service check the text as it is typed.

import { Problem } from "../api.js";
import { h, patch } from "../dom.js";
import { Editor } from "../parts/editor.js";
import { prose } from "../parts/notices.js";
import { shortened } from "./job/skipped-seeds.js";

const TYPING_PAUSE_MS = 400;

export class JobYaml {
  #verdict = h("ul.verdict", { id: "verdict", "aria-live": "polite" });
  #editor = new Editor({ id: "yaml", "aria-describedby": "verdict", "data-focus": true }, () =>
    this.checkSoon(),
  );
  #check;
  #loadBadSeeds;
  #timer;
  #edits = 0;
  #isChecking = false;

  element = h(
    "div.field",
    h("label", { for: "yaml" }, "Job, as YAML"),
    this.#editor.element,
    this.#verdict,
  );

  /** `check` sends the job, and gives `{warnings}` or throws a `Problem`. */
  constructor(check, loadBadSeeds) {
    this.#loadBadSeeds = loadBadSeeds;
    this.#check = check;
  }

  get text() {
    return this.#editor.text;
  }

  set text(text) {
    this.#editor.text = text;
  }

  checkSoon() {
    this.#edits += 1;
    this.#verdict.classList.add("stale");
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#checkNow(), TYPING_PAUSE_MS);
  }

  /** Shows a problem's errors. Those in the seed file have lines too, but not of this text. */
  mark(problem, warnings = []) {
    const { errors, summary } = shortened(problem, this.#loadBadSeeds);
    const isOurs = (error) => error.line && !error.isInFile;
    const item = (error) =>
      h(
        "li.bad",
        isOurs(error) &&
          h(
            "button.link",
            { type: "button", onclick: () => this.#editor.goTo(error.line) },
            `Line ${error.line}`,
          ),
        h("span", error.isInFile && seedFilePlace(error), prose(error.detail)),
      );
    this.#editor.mark(problem.errors.filter(isOurs));
    this.#verdict.classList.remove("stale");
    patch(
      this.#verdict,
      summary && h("li.bad", h("span", summary)),
      errors.length ? errors.map(item) : h("li.good", "This job is ready to start."),
      warnings.map((warning) => h("li.warn", h("span", prose(warning)))),
    );
  }

  async #checkNow() {
    if (!this.element.isConnected) return;
    if (this.#isChecking) return this.checkSoon();
    const checked = this.#edits;
    this.#isChecking = true;
    try {
      const { warnings } = await this.#check();
      if (checked === this.#edits) this.mark({ errors: [] }, warnings);
    } catch (problem) {
      if (!(problem instanceof Problem)) throw problem;
      const errors = problem.errors.length
        ? problem.errors
        : [{ detail: `Not checked. ${problem.message}` }];
      if (checked === this.#edits) this.mark({ errors, unlisted: problem.unlisted });
    } finally {
      this.#isChecking = false;
    }
  }
}

export const seedFilePlace = ({ line }) => (line ? `Seed file, line ${line}: ` : "Seed file: ");
