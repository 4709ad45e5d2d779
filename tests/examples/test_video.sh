#!/usr/bin/env bash
# The video example, whose result applied twice is its input. Usage: test_video.sh PATH-OF-VIDEO [ffmpeg]
set -euo pipefail
video=$1
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

if [ "${2:-}" = ffmpeg ]; then
    command -v ffmpeg || exit 77
    clip=(ffmpeg -v error -f lavfi -i testsrc2=s=320x240:r=10:d=1 -pix_fmt yuv420p)
    "${clip[@]}" -f yuv4mpegpipe - | "$video" | ffmpeg -v error -i - -f rawvideo - >"$work/ours"
    "${clip[@]}" -vf "geq=lum='255-p(X,Y)':cb='255-p(X,Y)':cr='255-p(X,Y)':i=n" -f rawvideo - | cmp - "$work/ours"
    test -s "$work/ours"
    exit
fi

{
    echo 'YUV4MPEG2 W33 H21 F25:1 C420jpeg'
    for frame in $(seq 9); do
        echo FRAME
        seq "$frame" 2000 >"$work/digits"
        head -c $((33 * 21 + 2 * 17 * 11)) "$work/digits"
    done
} >"$work/in.y4m"
"$video" <"$work/in.y4m" >"$work/negative.y4m"
if cmp -s "$work/in.y4m" "$work/negative.y4m"; then exit 1; fi
"$video" <"$work/negative.y4m" | cmp - "$work/in.y4m"

refuses() {
    if "$video" >/dev/null 2>"$work/message"; then exit 1; fi
    grep "$1" "$work/message"
}
head -c 2000 "$work/in.y4m" | refuses 'cut short'
echo 'YUV4MPEG2 W8 H8 C420p10' | refuses 'not 8-bit'
echo 'a text' | refuses 'not Y4M'
