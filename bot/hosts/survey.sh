# Run on a host by the administrator's login, before anything is changed. The arguments are folders to look for.
say() { printf '\npocketops %s %s\n' "$1" "$2"; }
say home "$HOME"
for address in $(uname -n) $(hostname -I 2>/dev/null); do say address "$address"; done
for folder; do [ -d "$folder" ] && [ -r "$folder" ] && say folder "$folder"; done
for manager in dnf zypper apk pacman apt-get; do command -v $manager >/dev/null && say manager $manager; done
PATH=$PATH:$HOME/.local/bin
for name in python3 $(for minor in 19 18 17 16 15 14 13 12 11 10; do echo python3.$minor; done); do
    $name -I -c 'import sys; print("\npocketops", "python" if sys.version_info >= (3, 10) else "old", sys.executable)' \
        2>/dev/null </dev/null
done
exit 0
