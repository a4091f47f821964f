import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.WebSocket;
import java.util.concurrent.CompletionStage;

/** One command in the shell that a NodeManager offers through its web socket. */
final class ShellSession implements WebSocket.Listener {
  private static final int POLLS = 300;
  private static final int POLL_MILLISECONDS = 100;

  private final StringBuffer output = new StringBuffer();

  static String run(String user, String container, String command) throws InterruptedException {
    ShellSession session = new ShellSession();
    String address = "ws://127.0.0.1:8042/container/" + container + "/bash?user.name=" + user;
    WebSocket socket = HttpClient.newHttpClient().newWebSocketBuilder()
        .buildAsync(URI.create(address), session).join();
    socket.sendText(command + "; echo done-$((1+1))\n", true).join();
    // The NodeManager sends output only in answer to a message, and this one is its heartbeat.
    for (int poll = 0; poll < POLLS && session.output.indexOf("done-2") < 0; poll++) {
      Thread.sleep(POLL_MILLISECONDS);
      socket.sendText("1{}", true).join();
    }
    socket.sendClose(WebSocket.NORMAL_CLOSURE, "").join();
    return session.output.toString().replaceAll("[\r\n]+", "|");
  }

  @Override
  public CompletionStage<?> onText(WebSocket socket, CharSequence text, boolean isLast) {
    output.append(text.toString().replace("\0", ""));
    socket.request(1);
    return null;
  }
}
