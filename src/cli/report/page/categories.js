/* What time is spent on, in the order and colours that the split and the timeline share. */
/* exported CATEGORIES */

const CATEGORIES = [
    {key: "kernel", title: "Kernels", tint: "green"},
    {key: "moving", title: "Moving data", tint: "orange"},
    {key: "waiting", title: "Waiting for earlier work", tint: "blue"},
    {key: "allocation", title: "Allocation", tint: "pink"},
    {key: "compiling", title: "Compiling", tint: "purple"},
    {key: "other", title: "The rest", tint: "grey"},
];
