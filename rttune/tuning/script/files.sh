# ---- Files, the boot loader and the boot unit
#
# files/N names a path, what it is to become, the command that generates it, and what it was.
# files/N.old is the original, with its mode and owner.

# CONTENT: "absent", "directory", "link TARGET" or "file CHECKSUM".
look_at() {
    if [ -L "$1" ]; then
        CONTENT="link $(readlink "$1")"
    elif [ -d "$1" ]; then
        CONTENT=directory
    elif [ -e "$1" ]; then
        CONTENT=$(sha256sum <"$1") || refuse "Cannot read $1." "Check the disk, then try again."
        CONTENT="file ${CONTENT%% *}"
    else
        CONTENT=absent
    fi
}

# FAT keeps no owners, and cp may complain of that.
copy() { cp -a "$1" "$2" 2>/dev/null || cp -P "$1" "$2"; }

# LAST: the number of the newest record.
last_record() {
    local entry
    LAST=0
    for entry in "$STATE"/files/*; do
        case ${entry##*/} in *[!0-9]*) continue ;; esac
        [ "${entry##*/}" -le "$LAST" ] || LAST=${entry##*/}
    done
}

# write_record NUMBER PATH AFTER GENERATOR BEFORE
write_record() {
    local entry="$STATE/files/$1"
    shift
    printf '%s\n' "$@" >"$entry.new" && run sync "$entry.new" && mv -f "$entry.new" "$entry" &&
        run sync "$STATE/files" "$STATE" "$ROOT/var/lib" || cannot_record
}

# record_file PATH AFTER [GENERATOR]
record_file() {
    local backup
    last_record
    if [ "$LAST" = 0 ]; then
        echo "$BOOT_ID" >"$STATE/files/boot-id" && run sync "$STATE/files/boot-id" || cannot_record
    fi
    LAST=$((LAST + 1)) backup=$STATE/files/$LAST.old
    look_at "$ROOT$1"
    rm -f "$backup"
    case $CONTENT in
    file*) copy "$ROOT$1" "$backup" && run sync "$backup" || cannot_record ;;
    esac
    write_record "$LAST" "$1" "$2" "${3-}" "$CONTENT"
    case $1 in /etc/systemd/*) RELOAD_SYSTEMD=yes ;; esac
}

# Make a file, or its absence, outlast a power cut.
sync_path() {
    [ -L "$1" ] || [ ! -f "$1" ] || run sync "$1" || return
    [ ! -d "${1%/*}" ] || run sync "${1%/*}"
}

make_parents() {
    [ ! -d "$ROOT${1%/*}/" ] || return 0
    make_parents "${1%/*}" && record_file "${1%/*}" directory && mkdir -m 755 "$ROOT${1%/*}" &&
        sync_path "$ROOT${1%/*}"
}

# A file is built beside its place and renamed, so that a power cut leaves the old or the new.
swap_in() {
    { [ -L "$1.rttune-new" ] || run sync "$1.rttune-new"; } && mv -f "$1.rttune-new" "$1" &&
        run sync "${1%/*}"
}

# build_file PATH MODE TEXT...: one that exists keeps its mode and owner.
build_file() {
    local file="$1" new="$1.rttune-new" mode="$2"
    shift 2
    if [ -f "$file" ] && [ ! -L "$file" ]; then
        copy "$file" "$new"
    else
        printf '' >"$new" && { chmod "$mode" "$new" 2>/dev/null || :; }
    fi && printf '%b' "$@" >"$new"
}

# put PATH PLANNED WANTED [MODE TEXT...]: PLANNED is what the plan saw there.
put() {
    local path="$1" file="$ROOT$1" planned="$2" wanted="$3"
    shift 3
    look_at "$file"
    [ "$CONTENT" != "$wanted" ] || return 0
    case $wanted:$CONTENT in
    link*:link* | link*:absent | *:"$planned") ;;
    *) failed "$path is not as it was when this script was made, so it stays" || return ;;
    esac
    make_parents "$path" || { failed "cannot make the folder of $path" || return; }
    record_file "$path" "$wanted"
    rm -f "$file.rttune-new"
    case $wanted in
    absent) rm -f "$file" && sync_path "$file" ;;
    link*) ln -s "${wanted#link }" "$file.rttune-new" && swap_in "$file" ;;
    *)
        build_file "$file" "$@" && look_at "$file.rttune-new" && [ "$CONTENT" = "$wanted" ] &&
            swap_in "$file"
        ;;
    esac
    rm -f "$file.rttune-new"
    look_at "$file"
    if [ "$CONTENT" = "$wanted" ]; then changed "$path"; else failed "cannot write $path"; fi
}

# undo_files [OLDEST NUMBER TO KEEP]
undo_files() {
    local number entry path
    last_record
    number=$LAST SOURCE_STAYS=no
    while [ "$number" -gt "${1:-0}" ]; do
        entry=$STATE/files/$number number=$((number - 1))
        [ -e "$entry" ] || continue
        undo_file "$entry" || continue
        read -r path <"$entry"
        # The record must not go from the disk before the change does.
        sync_path "$ROOT$path" || { failed "cannot sync $path" || continue; }
        rm -f "$entry" "$entry.old"
    done
}

undo_file() {
    local path after generator before file
    { read -r path && read -r after && read -r generator && read -r before; } <"$1" ||
        { failed "the record $1 is damaged" || return; }
    file=$ROOT$path
    case $path in /etc/systemd/*) RELOAD_SYSTEMD=yes ;; esac
    rm -f "$file.rttune-new"
    look_at "$file"
    [ "$CONTENT" != "$before" ] || return 0
    if [ -n "$generator" ] && [ "$SOURCE_STAYS" = yes ]; then
        failed "$path stays for as long as a file that it is made from does"
        return
    elif [ -n "$generator" ] && [ "$CONTENT" != "$after" ]; then
        # The backup may name kernels that have been removed since.
        # shellcheck disable=SC2086
        if run $generator; then restored "$path, generated again"; else failed "$generator"; fi
        return
    elif [ "$CONTENT" != "$after" ] && [ "$after" != unknown ]; then
        case $path in /etc/systemd/*) ;; *) SOURCE_STAYS=yes ;; esac
        case $before in file*) before="as in ${1#"$ROOT"}.old" ;; esac
        failed "$path was edited after this script wrote it, so it stays; before, it was $before"
        return
    fi
    case $before:$CONTENT in
    absent:directory)
        rmdir "$file" 2>/dev/null && return
        # It waits for a file of ours that is left over, but not for anybody else's.
        ! grep -qsF "$path/" "$STATE"/files/*[0-9] || return 1
        note "$path stays: other files are in it now"
        return
        ;;
    absent:*) rm -f "$file" ;;
    link*) ln -s "${before#link }" "$file.rttune-new" && swap_in "$file" ;;
    *)
        copy "$1.old" "$file.rttune-new" && look_at "$file.rttune-new" &&
            [ "$CONTENT" = "$before" ] && swap_in "$file"
        ;;
    esac
    rm -f "$file.rttune-new"
    look_at "$file"
    if [ "$CONTENT" = "$before" ]; then restored "$path"; else failed "cannot restore $path"; fi
}

# boot_words_are present|absent WORD...: in the generated files, outside comments.
boot_words_are() {
    local wanted="$1" text word found
    shift
    text=" $(each_generated show_file | grep -v '^[[:space:]]*#' | tr "\t\n\"'" '    ') "
    for word; do
        case $word in *\"*) word=$(printf '%s' "$word" | tr '"' ' ') word=${word% } ;; esac
        case $text in *" $word "*) found=present ;; *) found=absent ;; esac
        [ "$found" = "$wanted" ] || return 1
    done
}

show_file() { [ ! -f "$ROOT$1" ] || cat "$ROOT$1"; }
first_kernel() { each_generated show_file | awk '$1 ~ /^linux/ && !seen++ { print $2 }'; }
back_up_generated() { record_file "$1" unknown "$GENERATOR"; }

note_generated() {
    local path before
    NUMBER=$((NUMBER + 1))
    { read -r path && read -r _ && read -r _ && read -r before; } <"$STATE/files/$NUMBER"
    # grub-mkconfig leaves this behind when it fails.
    rm -f "$ROOT$path.new"
    sync_path "$ROOT$path" || failed "cannot sync $path"
    look_at "$ROOT$path"
    write_record "$NUMBER" "$path" "$CONTENT" "$GENERATOR" "$before"
}

is_now() { look_at "$ROOT$1" && [ "$CONTENT" = "$2" ]; }

# All of it or none: a boot configuration that fails its check is put back at once.
# The argument tells a person what to do instead.
change_boot_line() {
    local first image outcome=0
    ! boot_line_is_done || return 0
    last_record
    first=$LAST image=$(first_kernel)
    # Recorded first, these are undone after the files that they are made from.
    each_generated back_up_generated
    write_boot_files && regenerate && boot_line_is_done || outcome=1
    if [ "$outcome" = 0 ] && [ "$(first_kernel)" != "$image" ]; then
        note "the new menu starts with another kernel than $image: regenerate and check it first"
        outcome=1
    fi
    NUMBER=$first
    each_generated note_generated
    if [ "$outcome" = 0 ]; then
        changed "the kernel arguments; they take effect at the next boot"
    else
        undo_files "$first"
        failed "the kernel arguments stay as they were. $1"
    fi
}

# The copy is root's alone, so that nobody else can change what runs at boot.
start_at_boot() {
    local copy="$STATE/tune.sh"
    if [ ! -d "$ROOT/run/systemd/system" ]; then
        note "there is no systemd: have the init system run 'sh FILE runtime' on a copy of root's"
        return
    fi
    if ! grep -qs '^start_at_boot() {$' "$0"; then
        failed "the boot unit needs a copy of this script, so run it from a file"
        return
    fi
    look_at "$copy"
    if [ "$CONTENT" != "file $(sha256sum <"$0" | tr -d ' -')" ]; then
        cat "$0" >"$copy.rttune-new" && swap_in "$copy" || cannot_record
    fi
    install_boot_unit
}

stop_boot_unit() {
    [ -e "$STATE/tune.sh" ] || return 0
    ! unit_runs "$BOOT_UNIT" || run systemctl stop "$BOOT_UNIT"
    run systemctl reset-failed "$BOOT_UNIT" 2>/dev/null
    # An earlier undo may have been cut short between removing the unit and the reload.
    RELOAD_SYSTEMD=yes
}

reload_systemd() {
    [ "$RELOAD_SYSTEMD" = yes ] && [ -d "$ROOT/run/systemd/system" ] || return 0
    run systemctl daemon-reload || note "systemd did not reload; the next boot reads its files"
}
