// An image viewer whose canvases share one zoom, position and grey-scale window, worked by mouse, pen or touch.
// The default view shows the whole image. `level` and `width` are the window, in grey levels from 0 to 255.
const HOME = { zoom: 1, x: 0, y: 0, level: 127.5, width: 255 };
const clamp = (value, low, high) => Math.min(high, Math.max(low, value));

// Returns the pixels of the image in a response, without colour correction.
export async function decodeImage(response) {
  const bitmap = await createImageBitmap(await response.blob(), { colorSpaceConversion: "none" });
  const context = new OffscreenCanvas(bitmap.width, bitmap.height).getContext("2d", { willReadFrequently: true });
  context.drawImage(bitmap, 0, 0);
  return context.getImageData(0, 0, bitmap.width, bitmap.height);
}

export class LinkedViewer {
  dragWindows = false; // whether a plain drag changes the window. A finger has no second button to do it with.
  #canvases;
  #images = [];
  #windowed = []; // each image as a canvas, in the present window
  #pointers = new Map(); // by id, where each finger or held mouse is, and the canvas on which it came down
  // The offsets x and y are shares of the fitted image's size, so they stay valid when a pane is resized.
  #view = { ...HOME };

  // Each canvas fills its parent.
  constructor(canvases) {
    this.#canvases = canvases;
    const resizes = new ResizeObserver(() => this.#draw());
    for (const canvas of canvases) {
      resizes.observe(canvas.parentElement);
      canvas.addEventListener("wheel", (event) => this.#wheel(canvas, event), { passive: false });
      canvas.addEventListener("pointerdown", ({ pointerId, clientX, clientY }) => {
        canvas.setPointerCapture(pointerId);
        this.#pointers.set(pointerId, { canvas, x: clientX, y: clientY });
      });
      canvas.addEventListener("pointermove", (event) => this.#drag(event));
      // Chromium otherwise takes a quick drag for a fling, and swallows the next tap on a button as its end.
      canvas.addEventListener("touchmove", (event) => event.preventDefault(), { passive: false });
      canvas.addEventListener("contextmenu", (event) => event.preventDefault());
      canvas.addEventListener("dblclick", () => this.reset());
    }
    for (const name of ["pointerup", "pointercancel"]) addEventListener(name, ({ pointerId }) => this.#pointers.delete(pointerId));
  }

  // Takes one ImageData, or null, for each canvas. The zoom carries over from the last pair. The window is reset,
  // because the model is trained on the images as the default window shows them.
  show(images) {
    this.#images = images;
    this.#setWindow(HOME.level, HOME.width);
  }

  reset() {
    this.#view = { ...HOME };
    this.#setWindow(HOME.level, HOME.width);
  }

  // The image's [width, height] in CSS pixels when it just fits its pane.
  #fitted() {
    const [[{ width, height }], pane] = [this.#images, this.#canvases[0].parentElement];
    const scale = Math.min(pane.clientWidth / width, pane.clientHeight / height);
    return [width * scale, height * scale];
  }

  #wheel(canvas, event) {
    event.preventDefault();
    const at = { x: event.clientX, y: event.clientY };
    this.#carry(canvas, at, at, Math.exp(-0.2 * Math.sign(event.deltaY)));
  }

  #drag({ pointerId, clientX, clientY, buttons, shiftKey }) {
    const from = this.#pointers.get(pointerId);
    if (!from || !buttons) return;
    const to = { ...from, x: clientX, y: clientY };
    this.#pointers.set(pointerId, to);
    const fingers = [...this.#pointers.values()];
    if (fingers.length > 1) {
      // A pinch. The point between the fingers stays between them, even if they lie on different canvases.
      const other = fingers.find((finger) => finger !== to);
      const middle = ({ x, y }) => ({ x: (x + other.x) / 2, y: (y + other.y) / 2 });
      const span = ({ x, y }) => Math.max(1, Math.hypot(x - other.x, y - other.y));
      this.#carry(fingers[0].canvas, middle(from), middle(to), span(to) / span(from));
    } else if (buttons === 1 && !shiftKey && !this.dragWindows) {
      this.#carry(from.canvas, from, to, 1);
    } else {
      const { level, width } = this.#view;
      this.#setWindow(clamp(level + (to.y - from.y) / 2, 0, 255), clamp(width * Math.exp((to.x - from.x) / 200), 8, 510));
    }
  }

  // Zooms by `factor`, and moves the point of the image that was under `from` to `to`. Both are places on the screen.
  #carry(canvas, from, to, factor) {
    if (!this.#images[0]) return;
    const [view, box, [width, height]] = [this.#view, canvas.getBoundingClientRect(), this.#fitted()];
    const zoom = clamp(view.zoom * factor, 1, 16);
    const reach = (zoom - 1) / 2;
    for (const [axis, centre, size] of [["x", box.x + box.width / 2, width], ["y", box.y + box.height / 2, height]]) {
      const inImage = ((from[axis] - centre) / size - view[axis]) / view.zoom;
      view[axis] = clamp((to[axis] - centre) / size - inImage * zoom, -reach, reach);
    }
    view.zoom = zoom;
    this.#draw();
  }

  #setWindow(level, width) {
    Object.assign(this.#view, { level, width });
    this.#windowed = [];
    this.#draw();
  }

  #draw() {
    const [{ zoom, x, y }, pane] = [this.#view, this.#canvases[0].parentElement];
    // Every canvas gets the same whole number of device pixels, and is shown at just that size. If the panes were
    // resampled differently, one image would look sharper than the other.
    const size = [pane.clientWidth, pane.clientHeight].map((length) => Math.floor(length * devicePixelRatio));
    this.#canvases.forEach((canvas, index) => {
      [canvas.width, canvas.height] = size; // This also clears it.
      [canvas.style.width, canvas.style.height] = size.map((length) => `${length / devicePixelRatio}px`);
      if (!this.#images[index] || !canvas.clientWidth) return;
      const [width, height] = this.#fitted().map((length) => length * devicePixelRatio);
      const context = canvas.getContext("2d");
      context.imageSmoothingQuality = "high";
      const [left, top] = [canvas.width / 2 + (x - zoom / 2) * width, canvas.height / 2 + (y - zoom / 2) * height];
      this.#windowed[index] ??= this.#inWindow(this.#images[index]);
      context.drawImage(this.#windowed[index], left, top, width * zoom, height * zoom);
    });
  }

  #inWindow({ data, width, height }) {
    const { level, width: span } = this.#view;
    const greys = Uint8ClampedArray.from({ length: 256 }, (_, grey) => ((grey - level) / span + 0.5) * 255);
    const pixels = new Uint8ClampedArray(data.length).fill(255);
    for (let at = 0; at < data.length; at += 4) pixels[at] = pixels[at + 1] = pixels[at + 2] = greys[data[at]];
    const canvas = new OffscreenCanvas(width, height);
    canvas.getContext("2d").putImageData(new ImageData(pixels, width, height), 0, 0);
    return canvas;
  }
}
