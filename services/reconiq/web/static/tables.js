// Gives each cell of a wide table the heading of its column, so that a phone can show each row as a card.
// Without this script, such a table scrolls sideways.
for (const table of document.querySelectorAll(".scroll > table:has(> thead):not(.stacking)")) {
  const lastHeadings = [...table.tHead.rows].at(-1).cells;
  const headings = [...lastHeadings].flatMap((cell) => Array(cell.colSpan).fill(cell.textContent.trim()));
  for (const row of table.querySelectorAll(":scope > tbody > tr")) {
    let column = 0;
    for (const cell of row.cells) {
      if (column && cell.colSpan === 1 && headings[column]) cell.dataset.heading = headings[column];
      cell.classList.toggle("blank", !cell.innerHTML.trim());
      column += cell.colSpan;
    }
  }
  table.classList.add("cards");
}
