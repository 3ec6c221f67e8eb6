// What the theme lacks: wide tables, enlarged figures, printing, and the order of search results.
const PRINTED_WIDTH = 640;
const LONGEST_FIGURE = 30; // in characters; a longer cell is taken for a sentence
const TABLE_BOXES = "article .scrolls, article .pst-scrollable-table-container";

// A table that is wider than the page says so, and shrinks to fit when printed.
function measure(box) {
  const table = box.firstElementChild, width = table.scrollWidth;
  if (!width) return; // It is folded away.
  box.classList.toggle("overflows", width > box.clientWidth + 1);
  box.style.setProperty("--print-zoom", Math.min(1, PRINTED_WIDTH / width));
  // Columns come to rest beside the pinned one, so that it never covers half of a number.
  const cells = table.querySelector("tbody tr").children;
  const pinned = cells[0].offsetWidth, last = cells[cells.length - 1].offsetWidth;
  box.style.setProperty("--pinned", `${pinned}px`);
  box.style.setProperty("--reach", `${width + box.clientWidth - pinned - last}px`);
}

// On a phone, a table of sentences becomes a list, in which each cell names its column.
function markSentences(table) {
  const cells = [...table.querySelectorAll("td")], headings = table.querySelectorAll("thead th");
  if (!cells.some((cell) => cell.textContent.length > LONGEST_FIGURE)) return;
  table.classList.add("sentences");
  for (const cell of cells) cell.dataset.heading = headings[cell.cellIndex].textContent;
}

function enlarge(image) {
  const dialog = document.createElement("dialog");
  dialog.className = "enlarged";
  dialog.append(
    Object.assign(document.createElement("button"), { textContent: "Close" }),
    Object.assign(new Image(), { src: image.src, alt: image.alt }),
  );
  dialog.addEventListener("click", () => dialog.close());
  // The theme takes Escape for its own use, so the browser's default never happens.
  dialog.addEventListener("keydown", ({ key }) => key === "Escape" && dialog.close());
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
}

function unfoldForPrinting() {
  const folded = document.querySelectorAll("details.folded:not([open])");
  for (const details of folded) {
    details.open = true;
    details.querySelectorAll(".scrolls").forEach(measure);
  }
  const refold = () => folded.forEach((details) => (details.open = false));
  addEventListener("afterprint", refold, { once: true });
}

function improveSearch() {
  const query = new URLSearchParams(location.search).get("q")?.trim();
  Scorer.score = ([, title, anchor, apiKind, score]) => {
    // The API comes last, unless one of its names was asked for.
    if (apiKind) return `.${title}`.endsWith(`.${query}`) ? score + 20 : score - 100;
    // Search splits "UC-TPT" into words, so favour a short title that has it whole.
    if (title.toLowerCase().includes(query.toLowerCase())) score += (10 * query.length) / title.length;
    // Search ignores numbers in a page's text, so "Table 1" must favour the heading of that name.
    return anchor ? score + 3 : score;
  };
  const textOf = Search.htmlToText;
  Search.htmlToText = (html, anchor) => {
    const page = new DOMParser().parseFromString(html, "text/html");
    page.querySelectorAll("details.hide").forEach((code) => code.remove());
    return textOf(page.documentElement.outerHTML, anchor);
  };
}

addEventListener("beforeprint", unfoldForPrinting);

document.addEventListener("DOMContentLoaded", () => {
  if (window.Scorer) improveSearch();
  document.querySelectorAll("article table.table").forEach(markSentences);
  for (const box of document.querySelectorAll(TABLE_BOXES)) {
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

// On a phone the page's contents open in a panel, which should close once a heading is chosen.
document.addEventListener("click", ({ target }) => target.closest("dialog a")?.closest("dialog").close());
