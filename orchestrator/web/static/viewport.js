// Panning and zooming a drawing, by pointer, wheel and keys.

const MARGIN = 48;
const SCALES = { least: 0.02, legible: 0.4, readable: 0.65, comfortable: 0.8, fitted: 1.15, most: 3 };
const DRAG_PIXELS = 4;
const KEY_STEPS = { ArrowLeft: [80, 0], ArrowRight: [-80, 0], ArrowUp: [0, 80], ArrowDown: [0, -80] };

const distance = (one, other) => Math.hypot(one.clientX - other.clientX, one.clientY - other.clientY);

export class Viewport {
  x = 0;
  y = 0;
  scale = 1;
  /** Until a person moves it, it keeps the whole drawing in view. */
  isFitted = true;
  #pointers = new Map(); // the last event of each that is down

  constructor(canvas, layer) {
    Object.assign(this, { canvas, layer });
    canvas.addEventListener("pointerdown", (event) => this.#drag(event));
    canvas.addEventListener("wheel", (event) => this.#wheel(event), { passive: false });
    canvas.addEventListener("keydown", (event) => this.#key(event));
    addEventListener("resize", () => this.isFitted && this.fit());
  }

  fit() {
    const { width, height } = this.layer.firstElementChild.dataset;
    const room = this.canvas.getBoundingClientRect();
    const scale = Math.min(SCALES.fitted, (room.width - MARGIN) / width, (room.height - 2 * MARGIN) / height);
    this.scale = Math.max(SCALES.least, scale);
    this.x = Math.max(MARGIN / 2, (room.width - width * this.scale) / 2);
    this.y = (room.height - height * this.scale) / 2;
    this.pan(0, 0);
    this.isFitted = true;
  }

  pan(right, down) {
    this.x += right;
    this.y += down;
    this.isFitted = false;
    this.layer.setAttribute("transform", `translate(${this.x} ${this.y}) scale(${this.scale})`);
    this.canvas.classList.toggle("far", this.scale < SCALES.legible);
  }

  zoom(factor, x = this.canvas.clientWidth / 2, y = this.canvas.clientHeight / 2) {
    const before = this.scale;
    this.scale = Math.min(SCALES.most, Math.max(SCALES.least, before * factor));
    const growth = this.scale / before - 1;
    this.pan((this.x - x) * growth, (this.y - y) * growth);
  }

  /** If the drawing is too small to read, shows its left end, level with `element`. */
  approach(element) {
    if (!element || this.scale >= SCALES.readable) return;
    this.zoom(SCALES.comfortable / this.scale);
    const [room, all, box] = [this.canvas, this.layer, element].map((each) => each.getBoundingClientRect());
    const level = all.height < room.height ? all : box;
    const left = Math.max(MARGIN / 2, (room.width - all.width) / 2);
    this.pan(left - this.x, (room.top + room.bottom - level.top - level.bottom) / 2);
  }

  /** Moves only if the element is out of sight, or too small to read. */
  reveal(element) {
    if (!element) return;
    const isFar = this.scale < SCALES.legible;
    if (isFar) this.zoom(1 / this.scale);
    const [room, box] = [this.canvas, element].map((each) => each.getBoundingClientRect());
    if (isFar || box.left < room.left || box.right > room.right || box.top < room.top || box.bottom > room.bottom) {
      this.pan((room.left + room.right - box.left - box.right) / 2, (room.top + room.bottom - box.top - box.bottom) / 2);
    }
  }

  #drag(start) {
    if (start.button) return;
    const dragging = new AbortController();
    const options = { signal: dragging.signal };
    const id = start.pointerId;
    this.#pointers.set(id, start);
    const move = (event) => {
      const last = this.#pointers.get(id);
      if (event.pointerId !== id || (last === start && distance(event, start) < DRAG_PIXELS)) return;
      // Once it is captured, letting go over a box does not click the box.
      this.canvas.setPointerCapture(id);
      this.canvas.classList.add("dragged");
      const other = [...this.#pointers.values()].find((each) => each !== last);
      if (other) this.#zoomAt(distance(event, other) / (distance(last, other) || 1), other);
      else this.pan(event.clientX - last.clientX, event.clientY - last.clientY);
      this.#pointers.set(id, event);
    };
    const stop = (event) => {
      if (event.pointerId !== id) return;
      dragging.abort();
      this.#pointers.delete(id);
      this.canvas.classList.remove("dragged");
    };
    addEventListener("pointermove", move, options);
    addEventListener("pointerup", stop, options);
    addEventListener("pointercancel", stop, options);
  }

  #zoomAt(factor, { clientX, clientY }) {
    const { left, top } = this.canvas.getBoundingClientRect();
    this.zoom(factor, clientX - left, clientY - top);
  }

  #wheel(event) {
    event.preventDefault();
    const isPinch = event.ctrlKey;
    this.#zoomAt(Math.exp(-event.deltaY / (isPinch ? 100 : 500)), event);
  }

  #key(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key in KEY_STEPS) this.pan(...KEY_STEPS[event.key]);
    else if (event.key === "+" || event.key === "=") this.zoom(1.25);
    else if (event.key === "-") this.zoom(0.8);
    else if (event.key === "0") this.fit();
    else return;
    event.preventDefault();
  }
}
