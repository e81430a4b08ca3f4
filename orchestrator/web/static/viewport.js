// Panning and zooming a drawing, by pointer, wheel and keys.

const MARGIN = 48;
const SCALES = { least: 0.02, legible: 0.4, comfortable: 0.8, fitted: 1.15, most: 3 };
const DRAG_PIXELS = 4;
const KEY_STEPS = { ArrowLeft: [80, 0], ArrowRight: [-80, 0], ArrowUp: [0, 80], ArrowDown: [0, -80] };

export class Viewport {
  x = 0;
  y = 0;
  scale = 1;
  /** Until a person moves it, it keeps the whole drawing in view. */
  isFitted = true;

  constructor(canvas, layer) {
    Object.assign(this, { canvas, layer });
    canvas.addEventListener("pointerdown", (event) => this.#drag(event));
    canvas.addEventListener("wheel", (event) => this.#wheel(event), { passive: false });
    canvas.addEventListener("keydown", (event) => this.#key(event));
    new ResizeObserver(() => this.isFitted && this.fit()).observe(canvas.parentElement);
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
    if (!element || this.scale >= SCALES.legible * 1.25) return;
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
    let last = start;
    const move = (event) => {
      const [right, down] = [event.clientX - last.clientX, event.clientY - last.clientY];
      if (last === start && Math.hypot(right, down) < DRAG_PIXELS) return;
      // Once it is captured, letting go over a box does not click the box.
      this.canvas.setPointerCapture(start.pointerId);
      this.canvas.classList.add("dragged");
      this.pan(right, down);
      last = event;
    };
    const stop = () => {
      dragging.abort();
      this.canvas.classList.remove("dragged");
    };
    addEventListener("pointermove", move, options);
    addEventListener("pointerup", stop, options);
    addEventListener("pointercancel", stop, options);
  }

  #wheel(event) {
    event.preventDefault();
    const { left, top } = this.canvas.getBoundingClientRect();
    const isPinch = event.ctrlKey;
    this.zoom(Math.exp(-event.deltaY / (isPinch ? 100 : 500)), event.clientX - left, event.clientY - top);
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
