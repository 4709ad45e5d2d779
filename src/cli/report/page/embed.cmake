# Assembles each page from the skeleton, the styles and the scripts, and adds it to the command as C strings.
# The scripts of a page are joined in order into one; each says which names it takes from others and gives to them.

function(read_parts result)
    set(text "")
    foreach(name ${ARGN})
        set(path ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/${name})
        set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
        file(READ ${path} part)
        string(APPEND text "${part}")
    endforeach()
    set(${result} "${text}" PARENT_SCOPE)
endfunction()

# The page's policy admits its own script and style by their digests, and so nothing else. It wants them in base 64.
function(policy_hash result text)
    set(alphabet ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/)
    string(SHA256 digest "${text}")
    set(encoded "")
    foreach(index RANGE 42)
        math(EXPR at "${index} / 2 * 3")
        string(SUBSTRING "${digest}00" ${at} 3 twelve_bits)
        math(EXPR value "(0x${twelve_bits} >> (6 - ${index} % 2 * 6)) & 63")
        string(SUBSTRING ${alphabet} ${value} 1 letter)
        string(APPEND encoded ${letter})
    endforeach()
    set(${result} "sha256-${encoded}=" PARENT_SCOPE)
endfunction()

# The further arguments are the scripts that only this page uses.
function(embed_page page)
    read_parts(skeleton page.html)
    read_parts(style page.css ${page}.css)
    read_parts(script format.js dom.js axes.js tooltip.js ${ARGN} ${page}.js)
    policy_hash(style_hash "${style}")
    policy_hash(script_hash "${script}")

    string(REGEX MATCH "^(.*)@data@(.*)$" skeleton "${skeleton}")
    set(start "${CMAKE_MATCH_1}")
    set(end "${CMAKE_MATCH_2}")
    foreach(half start end)
        string(CONFIGURE "${${half}}" text @ONLY)
        string(HEX "${text}" bytes)
        string(REGEX REPLACE "(..)" "\\\\x\\1" escaped "${bytes}")
        set(${half} "const char ${page}_page_${half}[] = \"${escaped}\";\n")
    endforeach()

    set(source ${CMAKE_CURRENT_BINARY_DIR}/${page}_page.c)
    file(CONFIGURE OUTPUT ${source} CONTENT "@start@@end@" @ONLY)
    target_sources(clferry_command PRIVATE ${source})
endfunction()

embed_page(doctor lanes.js painter.js gestures.js timeline.js findings.js ending.js)
embed_page(probe curves.js)
