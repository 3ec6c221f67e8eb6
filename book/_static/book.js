// A table that is wider than the page says so, and shrinks to fit when printed.
// A figure opens at its full size on a tap.
const PRINTED_WIDTH = 640;

function measure(box) {
  const width = box.firstElementChild.scrollWidth;
  if (!width) return; // It is folded away.
  box.classList.toggle("overflows", width > box.clientWidth + 1);
  box.style.setProperty("--print-zoom", Math.min(1, PRINTED_WIDTH / width));
}

function enlarge(image) {
  const dialog = document.createElement("dialog");
  dialog.className = "enlarged";
  dialog.append(Object.assign(new Image(), { src: image.src, alt: image.alt }));
  dialog.addEventListener("click", () => dialog.close());
  // The theme takes Escape for its own use, so the browser's default never happens.
  dialog.addEventListener("keydown", ({ key }) => key === "Escape" && dialog.close());
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
}

document.addEventListener("DOMContentLoaded", () => {
  // Search ignores numbers in a page's text, so "Table 1" must favour the heading of that name.
  if (window.Scorer) Scorer.score = ([, , anchor, , score]) => (anchor ? score + 3 : score);
  for (const box of document.querySelectorAll("article .scrolls, article .pst-scrollable-table-container")) {
    // The box changes with the window, and the table alone when a font or an equation arrives.
    const sizes = new ResizeObserver(() => measure(box));
    sizes.observe(box);
    sizes.observe(box.firstElementChild);
  }
  for (const image of document.querySelectorAll("article img")) {
    image.addEventListener("click", (event) => {
      event.preventDefault();
      enlarge(image);
    });
  }
});
