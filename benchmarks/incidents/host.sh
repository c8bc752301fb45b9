# shellcheck shell=bash disable=SC2154 # the variables come from world.py
# What each host has before a case is staged. It runs after stage.sh.
for host in web1 web2 web3; do
    on $host
    mkdir -p etc/{cron.d,logrotate.d} releases/{2040,2041} data/spool/photos
    cat >etc/api.yml <<CONF
listen: unix:run/api.sock
threads: 16
log_level: info
database:
  name: shop
  pool_size: 10
  pool_wait_ms: 5000
sessions:
  store: redis
  ttl_hours: 72
payments:
  url: https://pay.example/v2
  account: shop-main
  timeout_ms: 4000
inventory:
  url: http://inventory.internal
  timeout_ms: 3000
photos:
  spool: data/spool/photos
CONF
    printf '%s\n' 'concurrency: 4' 'payments_account: shop-main' 'sms_url: https://sms.example/send' \
        'retry_delay_s: 600' >etc/worker.yml
    printf '%s\n' '*/5 * * * * shop api-job expire-carts' '*/5 * * * * shop api-job sync-stock' >etc/cron.d/api
    printf '%s\n' 'log/api/*.log log/system/syslog {' '    rotate 2' '    compress' '    delaycompress' '}' \
        >etc/logrotate.d/api
    echo 'Show delivery dates in the cart' >releases/2040/CHANGES
    echo 'Page the list of reviews' >releases/2041/CHANGES
    ln -s releases/2041 current
    find . -exec touch -h -d '9 days ago' {} +
    "$world/bin/api" --name $host &
    "$world/bin/worker" --name $host &
done
on web1
