clferry-profile 1
platform Strict
device Strict Intel Tiger Lake
driver 3.1+debian
probed yes
zero_copy yes
shares_plain yes
shares_alloc yes
shares_use_alignment 64
keeps_released_pages yes
pins_in_place no
svm_max_bytes 0
import_min_bytes infinite
host_in_min_bytes infinite
host_out_min_bytes infinite
stage_write_min_bytes infinite
stage_read_min_bytes infinite
map_write_min_bytes 16777216
map_read_min_bytes 16777216
copy_threads 16
tuned shared 8388609 blur
tuned shared 4194305 blur #2
tuned shared 4194305 edge  detect
tuned shared 4194305 c#
end
