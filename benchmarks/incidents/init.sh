# shellcheck shell=bash
# The first process of the run's own namespaces. It collects their orphans, and passes signals on.
(($$ == 1)) || exit 1

# The machine's own cron jobs and upgrades would pass for those of the hosts. These mounts end with the run.
for folder in /etc/cron.{d,hourly,daily,weekly} /var/lib/dpkg/info; do
    [[ ! -d $folder ]] || mount -t tmpfs none "$folder"
done

trap 'kill $!; wait $!' INT TERM HUP
"$@" &
wait $!
