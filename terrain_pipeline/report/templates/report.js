const settings = {
  responsive: true,
  displaylogo: false,
  modeBarButtons: [["toImage"]],
  scrollZoom: false,
};
const font = { family: getComputedStyle(document.body).fontFamily, size: 12, color: "#1d2733" };

// One at a time, so that the page can be read while the figures are drawn.
(async () => {
  for (const plot of document.querySelectorAll(".plot")) {
    const { data, layout } = JSON.parse(plot.firstElementChild.textContent);
    await Plotly.newPlot(plot, data, { font, ...layout }, settings);
    await new Promise((resolve) => setTimeout(resolve));
  }
  document.body.dataset.drawn = "true";
})();
