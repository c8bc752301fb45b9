# shellcheck shell=bash disable=SC2154 # the variables come from world.py
# What a case's script can use. It starts in web1's folder, and what it leaves running is ended after the case.
set -eu
export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1 PYTHONDONTWRITEBYTECODE=1

on() { cd "$world/$1/srv"; }
learn() { echo "$1=$2" >>"$world/learnt"; } # gives the case's patterns and calls a ${name}
at() { date -d "$1" '+%F %T'; }
dated() { touch -h -d "$1" "${@:2}"; }
eventually() { until "$@" >/dev/null 2>&1; do sleep 0.02; done; }
listening() { [[ $(ss -Htln "sport = :$1") ]]; }
get() { curl -qsk --noproxy '*' "$@" >/dev/null; }
sql() { "$psql" -XAtq -v ON_ERROR_STOP=1 -h "$pg_socket" -p "$pg" -U "${as:-root}" shop "$@"; }
sessions() { [[ $(sql -c "select count(*) from pg_stat_activity where $2") == "$1" ]]; }
cache() { "$redis_cli" -p "$redis" "$@"; }

# Usage: routine FROM MINUTES. A line of ordinary traffic for each minute.
routine() {
    local minute began
    began=$(date -d "$1" +%s)
    for ((minute = 0; minute < $2; minute++)); do
        printf '%(%F %T)T INFO GET /cart 200\n' $((began + minute * 60))
    done
}

configure() {
    cp "$world/shop.py" app
    printf '%s\n' '[shop]' "port = $app" "${@:-workers = 4}" >etc/shop.ini
}
run_shop() { "$python" -S app/shop.py 2>>"${log:-log/shop.log}"; }
start_shop() {
    [[ -f etc/shop.ini ]] || configure "$@"
    run_shop &
    eventually listening "$app"
}

# Usage: start_nginx [DIRECTIVES OF THE SERVER]. Every path is its own, so the machine's nginx is not touched.
start_nginx() {
    cat >etc/nginx.conf <<CONF
daemon off; master_process off; pid $world/nginx.pid;
events {}
http {
    include $world/nginx-temp.conf;
    access_log log/nginx-access.log;
    server {
        listen 127.0.0.1:$site;
        location / { proxy_pass http://127.0.0.1:${upstream:-$app}; }
        ${1:-}
    }
}
CONF
    for use in client_body proxy fastcgi uwsgi scgi; do echo "${use}_temp_path $world/nginx;"; done >"$world/nginx-temp.conf"
    nginx -p "$PWD" -c etc/nginx.conf -e log/nginx-error.log -g 'error_log log/nginx-error.log;' &
    eventually listening "$site"
}

# Usage: commit WHEN SUBJECT
commit() {
    [[ -d app/.git ]] || git init -q -b main --template= app
    git -C app add -A
    GIT_AUTHOR_DATE=$(at "$1") GIT_COMMITTER_DATE=$(at "$1") \
        git -C app -c user.name=deploy -c user.email=deploy@shop.example commit -qm "$2"
}

on web1
