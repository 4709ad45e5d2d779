/* Sorts the spans of a timeline into rows that can be searched by time. Times are microseconds. */
/* exported arrangeLanes, firstReaching */

/* What time is spent on, in the order and colours that the split and the timeline share. */
const CATEGORIES = [
    {key: "kernel", title: "Kernels", tint: "green"},
    {key: "moving", title: "Moving data", tint: "orange"},
    {key: "waiting", title: "Waiting for earlier work", tint: "blue"},
    {key: "allocation", title: "Allocation", tint: "pink"},
    {key: "compiling", title: "Compiling", tint: "purple"},
    {key: "other", title: "The rest", tint: "grey"},
];

/* Overlapping spans get rows of their own up to this many, and then share the last. */
const MOST_ROWS = 4;

/* Times are rounded in the file, so neighbours can seem to overlap by this much. */
const ROUNDING = 0.002;

/* A row has `spans` by start, and for each the `reach`: the latest end so far. */
function place(span, rows) {
    let row = rows.find(({reach}) => !reach.length || reach[reach.length - 1] <= span.start + ROUNDING);
    if (!row && rows.length < MOST_ROWS)
        rows.push({spans: [], reach: []});
    row = row || rows[rows.length - 1];
    row.reach.push(Math.max(span.end, row.reach[row.reach.length - 1] || 0));
    row.spans.push(span);
    span.row = row;
}

/* Returns the lanes, threads before queues, all spans by start, and the time that they cover. */
function arrangeLanes(timeline) {
    const lanes = timeline.lanes.map(lane => ({...lane, rows: [{spans: [], reach: []}]}));
    const categories = new Map(CATEGORIES.map((category, index) => [category.key, index]));
    const spans = timeline.spans.map(([lane, start, duration, name, category, bytes]) => ({
        lane: lanes[lane],
        start,
        end: start + duration,
        duration,
        name: timeline.names[name],
        category: categories.get(categories.has(category) ? category : "other"),
        bytes,
    })).sort((a, b) => a.start - b.start || b.end - a.end);
    spans.forEach(span => place(span, span.lane.rows));
    const start = Math.min(0, spans[0].start);
    return {
        lanes: ["host", "device"].flatMap(kind => lanes.filter(lane => lane.kind === kind)),
        spans,
        start,
        end: spans.reduce((latest, span) => Math.max(latest, span.end), start + 1),
    };
}

/* The index of the first span of the row that may last until `time` or later. */
function firstReaching(row, time) {
    let [low, high] = [0, row.reach.length];
    while (low < high) {
        const middle = (low + high) >> 1;
        if (row.reach[middle] < time)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}
