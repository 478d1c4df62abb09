// Each verdict's value is its finished line of the table, so no name is ever parsed here.
const rows = [...document.querySelectorAll(".row")];
const filter = document.querySelector("#filter");
const save = document.querySelector("#save");
const verdicts = () => [...document.querySelectorAll(".verdict input:checked")].filter((each) => each.value);

function update() {
  const words = filter.value.toLowerCase().split(/\s+/);
  for (const row of rows) {
    const text = row.querySelector("summary").textContent.toLowerCase();
    row.hidden = !words.every((word) => text.includes(word));
  }
  const shown = rows.filter((row) => !row.hidden).length;
  document.querySelector("#count").textContent = `${verdicts().length} reviewed, ${shown} of ${rows.length} shown`;
  save.disabled = !verdicts().length;
}

save.addEventListener("click", () => {
  const lines = [save.value, ...verdicts().map((each) => each.value)].map((line) => JSON.parse(line));
  const link = document.createElement("a");
  // Excel reads a CSV file as UTF-8 only after a byte-order mark.
  link.href = URL.createObjectURL(new Blob(["\ufeff", ...lines], { type: "text/csv" }));
  link.download = "review.csv";
  link.click();
});
document.addEventListener("input", update);
addEventListener("pageshow", update);
