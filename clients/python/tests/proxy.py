"""A forward and reverse HTTP proxy on loopback, whose only upstream is the test's server."""

import select
import socket
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx


class Proxy(ThreadingHTTPServer):
    """`handler` maps a request to its response, or to None to close the connection without one."""

    def __init__(self, upstream):
        super().__init__(("127.0.0.1", 0), RequestHandler)
        self.upstream = upstream
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.tunnel_sockets = []
        self.handler = self.forward_request
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def close_tunnels(self):
        for tunnel_socket in self.tunnel_sockets:
            with suppress(OSError):
                tunnel_socket.shutdown(socket.SHUT_RDWR)

    def forward_request(self, request):
        if request.method == "CONNECT":
            return httpx.Response(200)
        return self.upstream.admin.send(request)


class RequestHandler(BaseHTTPRequestHandler):
    def dispatch_request(self):
        # The host in the request target is ignored: every request goes to `upstream`.
        path = b"/" if self.command == "CONNECT" else httpx.URL(self.path).raw_path
        url = self.server.upstream.admin.base_url.copy_with(raw_path=path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = httpx.Request(self.command, url, content=body, headers=self.headers.items())
        self.server.requests.append(request)
        response = self.server.handler(request)
        if response is None:
            return
        self.send_response(response.status_code)
        for name, value in response.headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(response.content)
        if self.command == "CONNECT" and response.is_success:
            self.run_tunnel((url.host, url.port))

    do_CONNECT = do_DELETE = do_GET = do_POST = do_PUT = dispatch_request

    def run_tunnel(self, address):
        with socket.create_connection(address) as upstream, suppress(ConnectionError):
            self.server.tunnel_sockets.append(self.connection)
            peer_by_socket = {self.connection: upstream, upstream: self.connection}
            while True:
                readable_sockets, _, _ = select.select(list(peer_by_socket), [], [])
                source = readable_sockets[0]
                data = source.recv(65536)
                if not data:
                    return
                peer_by_socket[source].sendall(data)

    def log_message(self, *_):
        pass
