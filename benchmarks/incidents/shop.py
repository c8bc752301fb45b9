"""A small web shop. It runs in a host's folder, and logs to stderr."""

import configparser
import importlib
import logging
import socketserver
from http.server import BaseHTTPRequestHandler

log = logging.getLogger("shop")
config = configparser.ConfigParser()


class Page(BaseHTTPRequestHandler):
    def do_GET(self):
        """A page such as /checkout is the function `serve` of checkout.py."""
        try:
            if name := self.path.strip("/"):
                importlib.import_module(name).serve(config["shop"])
            self.send_response(200)
        except Exception:
            log.exception("GET %s failed", self.path)
            self.send_response(500)
        self.end_headers()

    def log_request(self, code):
        log.info("GET %s %s", self.path, code)


if __name__ == "__main__":
    logging.basicConfig(level="INFO", format="%(asctime)s %(levelname)s %(message)s")
    config.read("etc/shop.ini")
    address = "127.0.0.1", config["shop"].getint("port")
    log.info("starting on %s:%s with %s workers", *address, config["shop"].getint("workers"))
    socketserver.TCPServer.allow_reuse_address = True
    with socketserver.TCPServer(address, Page) as server:
        log.info("ready")
        server.serve_forever()
