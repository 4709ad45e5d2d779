clferry-profile 1
platform Strict
device Strict Discrete GPU
driver 3.1+debian
probed yes
zero_copy yes
shares_plain no
shares_alloc no
shares_use_alignment infinite
keeps_released_pages yes
pins_in_place no
svm_max_bytes 0
import_min_bytes infinite
host_in_min_bytes 2097152
host_out_min_bytes 2097152
stage_write_min_bytes 1048576
stage_read_min_bytes infinite
map_write_min_bytes infinite
map_read_min_bytes infinite
copy_threads 16
tuned svm 4194305 blur
tuned svm 4194305 blur #2
tuned svm 4194305 edge  detect
tuned svm 8388609 c#
end
