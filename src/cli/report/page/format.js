/* Numbers as text, in the units that the terminal's reports use. */
/* exported figure, formatCount, counted, formatBytes, formatTime, formatMoment, formatShare */

/* Three significant digits, but never an exponent. */
function figure(value) {
    if (!value)
        return "0";
    const rounded = Math.abs(Number(value.toPrecision(3)));
    return value.toFixed(Math.min(Math.max(2 - Math.floor(Math.log10(rounded)), 0), 9));
}

function formatCount(count) {
    return count.toLocaleString("en-US");
}

function counted(count, one, many = `${one}s`) {
    return `${formatCount(count)} ${count === 1 ? one : many}`;
}

function formatBytes(bytes) {
    const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
    const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), units.length - 1);
    const value = bytes / 1024 ** power;
    return `${Number.isInteger(value) ? value : figure(value)}\u00a0${units[power]}`;
}

function timeUnit(seconds) {
    const units = [{name: "s", seconds: 1}, {name: "ms", seconds: 1e-3}, {name: "\u00b5s", seconds: 1e-6}];
    return units.find(unit => Math.abs(seconds) >= unit.seconds * 0.9995) || {name: "ns", seconds: 1e-9};
}

function formatTime(seconds) {
    const unit = timeUnit(seconds || 1);
    return `${figure(seconds / unit.seconds)}\u00a0${unit.name}`;
}

/* With the digits that tell times `step` apart, in the unit that suits `largest`. All three are seconds. */
function formatMoment(seconds, step, largest = seconds) {
    const unit = timeUnit(largest);
    const digits = Math.max(0, Math.ceil(-Math.log10(step / unit.seconds) - 1e-9));
    return seconds ? `${(seconds / unit.seconds).toFixed(digits)}\u00a0${unit.name}` : "0";
}

function formatShare(fraction) {
    if (fraction > 0 && fraction < 0.005)
        return "<1%";
    return fraction < 1 && fraction >= 0.995 ? ">99%" : `${Math.round(fraction * 100)}%`;
}
