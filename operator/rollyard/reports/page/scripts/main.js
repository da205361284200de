// Draws whatever the address asks for, at the start and whenever it or the runs change.

function draw() {
  drawGrid();
  drawDialog();
}

addEventListener("hashchange", draw);

document.addEventListener("swapped", ({ detail }) => {
  if (detail !== "data") return;
  const places = opened.rollouts.map(({ column, position }) => [column.side.number, slotName(column.side, position)]);
  loadRuns();
  opened.rollouts = places.map(([side, name]) => rolloutNamed(data.sides[side], name)).filter(Boolean);
  if (!chosen().deep) search.key = null;
  drawGrid(true);
  drawDialog(!viewer.open || String(endingsOf(opened.rollouts)) !== String(opened.endings));
});

loadRuns();
draw();
