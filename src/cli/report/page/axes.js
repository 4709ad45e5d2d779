/* Scales, and where to put their ticks. */
/* global formatMoment */
/* exported logScale, logTicks, timeTicks */

function logScale(low, high, from, to) {
    const range = Math.log(high / low);
    return value => from + (to - from) * (range ? Math.log(value / low) / range : 0.5);
}

/* Round values that enclose the range: 1, 2 and 5 of each decade, with `isMajor` for those that deserve a label. */
function logTicks(low, high) {
    const all = [];
    for (let power = Math.floor(Math.log10(low)) - 1; power <= Math.ceil(Math.log10(high)); power++)
        for (const digit of [1, 2, 5])
            all.push({value: Number(`${digit}e${power}`), isMajor: digit === 1 || high / low < 1e4});
    const first = all.findIndex(tick => tick.value > low) - 1;
    return all.slice(first, all.findIndex(tick => tick.value >= high) + 1);
}

/* At most `count` ticks between two times in microseconds. */
function timeTicks(from, to, count) {
    const least = (to - from) / count;
    const decade = 10 ** Math.floor(Math.log10(least));
    const step = decade * [1, 2, 5, 10].find(digit => digit * decade >= least);
    const ticks = [];
    for (let index = Math.ceil(from / step); index * step <= to; index++)
        ticks.push({value: index * step, label: formatMoment(index * step * 1e-6, step * 1e-6, to * 1e-6)});
    return ticks;
}
