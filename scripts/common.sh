# shellcheck shell=bash
# Set-up shared by scripts/run and scripts/test. Written for bash 3.2, which macOS ships.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
uv_home=${XDG_CACHE_HOME:-${HOME:-$root}/.cache}/pocketops/uv
PATH=$PATH:/usr/local/sbin:/usr/sbin:/sbin:$uv_home/bin

say() { printf '%s\n' "$*" >&2; }
die() { say "$@"; exit 1; }
has() { command -v "$1" >/dev/null; }
has_redis() { has redis-server || has valkey-server; }
on_terminal() { [[ -t 0 && -t 2 ]]; }

# Arguments go to `uv sync`.
sync_dependencies() {
    has uv || install_uv
    local sync=(env -u VIRTUAL_ENV "UV_PROJECT_ENVIRONMENT=$root/.venv" uv sync --project "$root" --locked "$@")
    local compiled=$root/.venv/.compiled # confined child processes cannot write bytecode themselves
    [[ $compiled -nt $root/uv.lock ]] && "${sync[@]}" --check --offline &>/dev/null && return
    say "Installing the locked Python dependencies into $root/.venv"
    "${sync[@]}" --compile-bytecode >&2
    touch "$compiled"
}

install_uv() {
    say "Installing uv, a Python package manager, into $uv_home"
    uv_from_pypi || uv_from_installer || { install_packages venv && uv_from_pypi; } ||
        die "Could not install uv. See https://docs.astral.sh/uv/getting-started/installation/ and run this again."
}

uv_from_pypi() {
    python3 -m venv --clear "$uv_home" &>/dev/null && "$uv_home/bin/pip" install --quiet uv >&2
}

uv_from_installer() {
    local installer
    has curl && installer=$(curl -fsSL --connect-timeout 10 https://astral.sh/uv/install.sh) &&
        UV_UNMANAGED_INSTALL=$uv_home/bin sh -c "$installer" >&2 && has uv
}

# Usage: package_names MANAGER NEED
package_names() {
    case $1:$2 in
        apt-get:redis) echo redis-server ;;
        dnf:redis) if dnf -q info valkey &>/dev/null; then echo valkey; else echo redis; fi ;;
        pacman:redis) echo valkey ;;
        dnf:postgresql) echo postgresql-server ;;
        brew:postgresql) echo postgresql@17 ;;
        apt-get:mariadb) echo mariadb-server-core mariadb-client-core ;; # the programs, with no service
        dnf:mariadb) echo mariadb-server ;;
        apk:mariadb) echo mariadb mariadb-client ;;
        apt-get:openssh) echo openssh-server openssh-client ;;
        dnf:openssh) echo openssh-server openssh-clients ;;
        apt-get:ssh | apk:ssh) echo openssh-client ;;
        dnf:ssh) echo openssh-clients ;;
        *:ssh) echo openssh ;;
        dnf:iproute2) echo iproute ;;
        dnf:procps | pacman:procps) echo procps-ng ;;
        apt-get:font) echo fonts-wqy-microhei ;;
        dnf:font) echo wqy-microhei-fonts ;;
        pacman:font) echo wqy-microhei ;;
        apk:font) echo font-wqy-zenhei ;;
        apt-get:alertmanager) echo prometheus-alertmanager ;;
        apt-get:victoriametrics | apk:victoriametrics) echo victoria-metrics ;;
        apt-get:venv) echo python3-venv ;;
        pacman:venv) echo python ;;
        *:venv) echo python3 ;;
        *) echo "$2" ;;
    esac
}

# Usage: install_packages NEED...
install_packages() {
    local manager need answer packages
    for manager in apt-get dnf pacman apk brew ""; do has "$manager" && break; done
    if [[ -z $manager ]]; then
        say "Missing: $*. No known package manager (apt, dnf, pacman, apk, brew) is here to install that."
        return 1
    fi
    read -ra packages <<<"$(for need; do package_names "$manager" "$need"; done | tr '\n' ' ')"
    if on_terminal; then
        read -rp "Install ${packages[*]} with $manager? No service will be left running. [Y/n] " answer || answer=n
        [[ $answer =~ ^([Yy]([Ee][Ss])?)?$ ]] || return 1
    fi
    if [[ $manager != brew ]] && ! as_root true; then
        say "Missing: ${packages[*]}. Installing that with $manager needs root, and sudo did not give it."
        return 1
    fi
    say "Installing ${packages[*]} with $manager"
    case $manager in # only apt starts and enables what it installs
        apt-get) as_root bash -c "$(declare -f apt_install); apt_install \"\$@\"" bash "${packages[@]}" ;;
        dnf) as_root dnf install -y "${packages[@]}" ;;
        pacman) as_root pacman -S --needed --noconfirm "${packages[@]}" ;;
        apk) as_root apk add "${packages[@]}" ;;
        brew) brew install "${packages[@]}" </dev/null ;;
    esac >&2
}

as_root() {
    if [[ $EUID == 0 ]]; then
        "$@" </dev/null
    elif on_terminal; then
        has sudo && sudo "$@" </dev/null
    else
        has sudo && sudo -n "$@" </dev/null
    fi
}

# Runs in a root shell of its own, whose exit puts things back even after a failure or Ctrl-C.
# shellcheck disable=SC2317 # called from there
apt_install() {
    enabled() { find /etc/systemd/system/*.wants /etc/rc2.d/S* -type l 2>/dev/null; }
    restore() {
        [[ -z $own_policy ]] || rm -f "$policy"
        enabled | grep -vxF -e "$before" | while read -r link; do
            if [[ $link == /etc/rc2.d/* ]]; then
                update-rc.d "${link##*/S??}" disable
            elif [[ -d /run/systemd/system ]]; then
                systemctl disable --now "${link##*/}"
            else
                rm -f "$link"
            fi
        done
    }
    before=$(enabled) policy=/usr/sbin/policy-rc.d own_policy=
    trap restore EXIT
    if [[ ! -e $policy ]]; then # this file tells packages not to start their services
        own_policy=yes
        printf '#!/bin/sh\nexit 101\n' >"$policy" && chmod 755 "$policy"
    fi
    apt-get update -qq || true # one broken source need not stop the rest
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends --no-remove "$@"
}
