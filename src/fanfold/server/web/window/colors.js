// A site's colour, and the colours that can be read on it and beside it, by WCAG's measure.

const READABLE = 4.5;
const BLACK = [0, 0, 0];
const WHITE = [255, 255, 255];
// `--bubble` in window.css: of each theme's backgrounds, the hardest to read on.
const LIGHT_BUBBLE = [241, 242, 245];
const DARK_BUBBLE = [42, 45, 53];

/** Custom properties for window.css. */
export function palette(color) {
  const accent = channels(color);
  const ink = [shifted(accent, BLACK, LIGHT_BUBBLE), shifted(accent, WHITE, DARK_BUBBLE)];
  return {
    "--accent": css(accent),
    "--on-accent": css(contrast(accent, WHITE) >= READABLE ? WHITE : BLACK),
    "--accent-text": `light-dark(${ink.map(css).join(", ")})`,
  };
}

const css = (rgb) => `rgb(${rgb.join(" ")})`;

/** A canvas reads every notation. Its pixels are the last resort, since private modes falsify them. */
function channels(color) {
  const canvas = new OffscreenCanvas(1, 1).getContext("2d");
  for (const fill of ["white", color]) {
    canvas.fillStyle = fill;
    canvas.fillRect(0, 0, 1, 1);
  }
  const hex = canvas.fillStyle.match(/^#(..)(..)(..)$/);
  return hex ? hex.slice(1).map((pair) => parseInt(pair, 16)) : [...canvas.getImageData(0, 0, 1, 1).data.slice(0, 3)];
}

/** `color`, moved towards `end` no further than it takes to be read on `background`. */
function shifted(color, end, background) {
  for (let share = 0; share < 1; share += 0.05) {
    const mixed = color.map((channel, index) => Math.round(channel + (end[index] - channel) * share));
    if (contrast(mixed, background) >= READABLE) return mixed;
  }
  return end;
}

function contrast(one, other) {
  const [dark, light] = [luminance(one), luminance(other)].sort((a, b) => a - b);
  return (light + 0.05) / (dark + 0.05);
}

function luminance(rgb) {
  const [red, green, blue] = rgb.map((channel) => channel / 255).map((c) => (c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4));
  return 0.2126 * red + 0.7152 * green + 0.0722 * blue;
}
