// How the terrain is shown: nothing here changes a height, a figure or a download.

import { logarithmic, rounded, slider, toggle } from "./widgets.js";

// Terrain looks best about this high for its width.
const PLEASING = 0.25;

export class View {
  #chosen = false;

  constructor(parent, scene, sea) {
    this.scene = scene;
    const { view } = scene;
    view.sea = sea;
    const set = (key, value) => {
      view[key] = value;
      scene.redraw();
    };
    const metres = { toValue: (share) => this.#metres(share), toPlace: (height) => (height - view.low) / scene.span };
    const about = { label: "Sea level (m)", placeholder: "none", min: 0, max: 1, step: 0.005, ...metres };
    this.sea = slider(about, null, (height) => {
      const share = height === "" ? 0 : metres.toPlace(height);
      if (Number.isFinite(share)) set("sea", Math.max(share, 0));
    });
    this.stretch = slider({ label: "Exaggeration", ...logarithmic(0.1, 100) }, 1, (factor) => {
      this.#chosen = factor > 0 && factor <= 1e9;
      if (this.#chosen) set("exaggeration", Number(factor));
    });
    parent.append(
      this.sea,
      this.stretch,
      toggle({ label: "Wireframe" }, false, (on) => set("wireframe", on)),
      toggle({ label: "Plain grey", help: "Shows creases and seams best." }, false, (on) => set("plain", on)),
    );
  }

  #metres(share) {
    const decimals = Math.max(0, 3 - Math.floor(Math.log10(this.scene.span)));
    return share > 0 ? Number((this.scene.view.low + share * this.scene.span).toFixed(decimals)) : "";
  }

  /** Fit the colours and the sea to `tile`, and with `rescale` an exaggeration not yet chosen. */
  fit(tile, rescale) {
    const { scene } = this;
    const { view } = scene;
    Object.assign(view, { low: tile.low, high: tile.high > tile.low ? tile.high : tile.low + 1 });
    this.sea.show(view.sea > 0 ? this.#metres(view.sea) : null);
    if (!rescale || this.#chosen) return;
    // Real slopes are kept where they can be seen, since exaggerating them misleads.
    const factor = (PLEASING * scene.width) / scene.span;
    view.exaggeration = factor > 0.6 && factor < 1.5 ? 1 : rounded(factor > 1 ? Math.max(factor / 2, 1) : factor, 2);
    this.stretch.show(view.exaggeration);
  }
}
