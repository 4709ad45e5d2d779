/* The page of `clferry doctor`: the verdict, where the time went, the findings and the timeline. */
/* global readData, el, prose, masthead, section, notice, show, swatch, counted, formatTime, formatShare */
/* global CATEGORIES, findingCard, endingSection, Timeline */

function heading(report) {
    const devices = report.devices.map(device => device.name + (device.zero_copy ? " (zero-copy)" : ""));
    return masthead("doctor", el("code", report.command), [
        report.ending, counted(report.calls, "OpenCL call"),
        report.processes > 1 && counted(report.processes, "process", "processes"), ...devices,
    ]);
}

function timeSplit(time) {
    const parts = CATEGORIES.map(({key, title, tint}) => ({title, tint, seconds: time[`${key}_seconds`]}));
    const whole = parts.reduce((sum, part) => sum + part.seconds, 0);
    if (!whole)
        return null;
    const bar = el("div.bar", parts.filter(part => part.seconds > 0).map(({title, tint, seconds}) => {
        const piece = el(`span.${tint}`, {title: `${title}: ${formatTime(seconds)}`});
        piece.style.flexGrow = seconds / whole * 100;
        return piece;
    }));
    const asides = [
        `${formatTime(time.wall_seconds)} of wall time`,
        time.hashing_seconds > 0 && `the doctor\u2019s ${formatTime(time.hashing_seconds)} of hashing is left out`,
        time.device_kernel_seconds > 0 && `kernels ran for ${formatTime(time.device_kernel_seconds)} on the device`,
    ];
    return section("Where the time went", asides.filter(Boolean).join("; "), bar,
        el("dl.split", parts.map(({title, tint, seconds}) => el(seconds ? "div" : "div.none",
            el("dt", swatch(tint), title),
            el("dd", el("b", formatTime(seconds)), " ", el("span.quiet", formatShare(seconds / whole)))))));
}

function findingList({findings, abnormal_end: end}) {
    if (!findings.length && end)
        return section("Findings", "",
            el("p.empty", "No rule matches the calls up to there, which does not clear the program."));
    if (!findings.length)
        return section("Findings", "", el("p.empty", el("b", "None."), " No recorded call shows an error or waste."));
    const errors = findings.filter(finding => finding.severity === "error");
    const waste = findings.filter(finding => finding.severity !== "error" && !finding.trivial);
    const trivial = findings.filter(finding => finding.trivial);
    const counts = [
        errors.length && counted(errors.length, "error"),
        waste.length && counted(waste.length, "kind of waste", "kinds of waste"),
    ];
    return section("Findings", counts.filter(Boolean).join(", "), [...errors, ...waste].map(findingCard),
        trivial.length > 0 && el("details.trivial",
            el("summary.quiet", `${counted(trivial.length, "finding")} too small to matter in this run`),
            trivial.map(findingCard)));
}

function showTimeline(data) {
    if (!data.spans.length)
        return;
    const timeline = new Timeline(data);
    const dropped = data.dropped ? `; ${counted(data.dropped, "shorter one")} left out` : "";
    show(section("Timeline", counted(data.spans.length, "span") + dropped, timeline.node));
    timeline.begin();
}

const report = readData();
document.title = `clferry doctor: ${report.command}`;
show(heading(report), report.verdict && el("p.verdict", prose(report.verdict)), report.notes.map(notice));
show(endingSection(report.abnormal_end));
if (report.calls) {
    show(timeSplit(report.time), findingList(report));
    showTimeline(report.timeline);
} else {
    show(el("p.empty", el("b", "Nothing to show."), " The time split, findings and timeline all come from calls."));
}
