/* The page of `clferry probe`: for each device the answer, then the curves, then the figures behind them. */
/* global readData, el, prose, masthead, section, notice, table, show, figure, formatBytes, formatTime, CurveChart */

const USUAL_PATH = "rw-pageable";

const FAMILIES = [
    {title: "Write and read", tint: "orange", names: /^rw-/},
    {title: "Map", tint: "blue", names: /^map-/},
    {title: "clferry", tint: "green", names: /^ferry-/},
    {title: "SVM and vendor", tint: "purple", names: /./},
];
const BASELINE = {title: "Baseline", tint: "grey"};

const NEEDS = [
    {key: "small", title: "Small data", use: "FERRY_USE_STREAM_IN and FERRY_USE_STREAM_OUT"},
    {key: "streamed", title: "Streamed data", use: "FERRY_USE_STREAM_IN and FERRY_USE_STREAM_OUT"},
    {key: "reused", title: "Reused data", use: "FERRY_USE_REUSED"},
];

function pathNamed(device, name) {
    return device.paths.find(path => path.name === name);
}

function topSample(device, name) {
    const {samples} = pathNamed(device, name);
    return samples[samples.length - 1];
}

function formatMicroseconds(microseconds) {
    return formatTime(microseconds * 1e-6);
}

/* The probe writes its units for a terminal. */
function typeset(text) {
    return text.replace(/(\d) us\b/g, "$1\u00a0\u00b5s").replace(/(\d) (?=[KMG]iB)/g, "$1\u00a0")
        .replace(/(\d)x /g, "$1\u00d7 ");
}

function answers(device) {
    const usual = topSample(device, USUAL_PATH);
    const best = topSample(device, device.best_path);
    const answer = (label, headline, text) =>
        el("div.answer", el("h2", label), el("p.headline", headline), el("p", text));
    return el("div.answers",
        answer("Zero-copy", device.zero_copy ? "Yes" : "No", prose(typeset(device.reason))),
        answer("The usual way", `${device.usual_over_best.toFixed(1)}\u00d7 the best time`, [
            `A blocking write and read of ${formatBytes(usual.bytes)} takes ${formatMicroseconds(usual.round_trip_us)}`,
            ". The best path, ", el("code", device.best_path), `, takes ${formatMicroseconds(best.round_trip_us)}. `,
            prose(typeset(device.meaning)),
        ]));
}

function driftNotice(drift) {
    return notice(`The machine drifted: the first measurement took ${formatMicroseconds(drift.first_us)}, and ` +
        `${formatMicroseconds(drift.last_us)} when repeated last. Heat, clocks or other load may have skewed the ` +
        "figures; probe again when it is idle.");
}

function advice(device) {
    return section("What to use", "", el("div.advice", NEEDS.map(({key, title, use}) => {
        const {strategy_in: inward, strategy_out: outward, raw_path: path} = device.advice[key];
        const picks = inward === outward ? inward : `${inward} in and ${outward} out`;
        return el("div", el("h3", title), el("dl.pairs",
            el("dt", "OpenCL"), el("dd", prose(pathNamed(device, path).recipe)),
            el("dt", "clferry"), el("dd", prose(`${use}: picks ${picks}`))));
    })));
}

function pathCurve(device, path) {
    const [role, label] = path.name === device.best_path ? ["best", "Best"] :
        path.name === USUAL_PATH ? ["usual", "Usual"] : ["", ""];
    const usualSamples = pathNamed(device, USUAL_PATH).samples;
    const points = path.samples.filter(sample => sample.round_trip_us > 0).map(({bytes, round_trip_us: time}) => {
        const gbps = bytes / time * 1e-3;
        const usual = path.name !== USUAL_PATH && usualSamples.find(sample => sample.bytes === bytes);
        return {bytes, gbps, rows: [
            ["Size", formatBytes(bytes)],
            ["Speed", `${figure(gbps)} GB/s`],
            ["Round trip", formatMicroseconds(time)],
            usual && ["Against the usual way", `${figure(usual.round_trip_us / time)}\u00d7 the speed`],
        ]};
    });
    const family = FAMILIES.find(each => each.names.test(path.name));
    return {name: path.name, detail: path.recipe, family, role, label, points};
}

function memcpyCurve(device) {
    const points = device.memcpy.filter(sample => sample.gbps > 0).map(({bytes, gbps}) =>
        ({bytes, gbps, rows: [["Size", formatBytes(bytes)], ["Speed", `${figure(gbps)} GB/s`]]}));
    const detail = "one copy on the host, with no device";
    return {name: "memcpy", detail, family: BASELINE, role: "baseline", label: "Host copy", points};
}

function figureTables(device, paths) {
    const sizes = device.memcpy.map(sample => sample.bytes);
    const name = path => el("code", path.name);
    const trips = paths.map(path => [name(path), ...path.samples.map(sample => figure(sample.round_trip_us))]);
    const columns = [
        ["map_us", "Map, \u00b5s"], ["unmap_us", "Unmap, \u00b5s"], ["map_read_us", "Result, \u00b5s"],
        ["cpu_write_gbps", "CPU write, GB/s"], ["cpu_read_gbps", "CPU read, GB/s"],
        ["kernel_write_gbps", "Kernel write, GB/s"], ["kernel_read_gbps", "Kernel read, GB/s"],
    ];
    const steps = paths.map(path => [
        name(path),
        ...columns.map(([key]) => figure(topSample(device, path.name)[key])),
        !path.zero_copy ? "no" : path.full_speed ? "yes" : "yes, slow",
    ]);
    return [
        el("details", el("summary", "Round trips in \u00b5s"),
            table(["Path", ...sizes.map(formatBytes)], trips)),
        el("details", el("summary", `Step by step at ${formatBytes(sizes[sizes.length - 1])}`),
            table(["Path", ...columns.map(([, title]) => title), "Zero-copy"], steps)),
    ];
}

function showDevice(device) {
    const measured = device.paths.filter(path => path.available);
    const missing = device.paths.filter(path => !path.available);
    const curves = [...measured.map(path => pathCurve(device, path)), memcpyCurve(device)];
    const chart = new CurveChart(curves.filter(curve => curve.points.length));
    show(el("article",
        masthead("probe", device.name, [
            device.platform, `driver ${device.driver}`, formatBytes(device.memory_bytes),
            `measured in ${formatTime(device.seconds)}`, device.profile && "profile saved",
        ]),
        answers(device),
        device.drift.drifted && driftNotice(device.drift),
        advice(device),
        section("Round-trip speed", "To a kernel and back. Higher is better; the legend hides and shows curves.",
            chart.node, figureTables(device, measured)),
        missing.length > 0 && section("Not measured", "", el("dl.pairs",
            missing.map(path => [el("dt", el("code", path.name)), el("dd", prose(path.reason))])))));
    chart.begin();
}

const {devices} = readData();
devices.forEach(showDevice);
document.title = `clferry probe: ${devices.map(device => device.name).join(", ")}`;
