import java.io.BufferedReader;
import java.io.File;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.security.PrivilegedExceptionAction;
import java.util.HashMap;
import java.util.List;
import java.util.Set;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.yarn.api.records.ApplicationId;
import org.apache.hadoop.yarn.api.records.ApplicationReport;
import org.apache.hadoop.yarn.api.records.ApplicationSubmissionContext;
import org.apache.hadoop.yarn.api.records.ContainerLaunchContext;
import org.apache.hadoop.yarn.api.records.ContainerRetryContext;
import org.apache.hadoop.yarn.api.records.ContainerRetryPolicy;
import org.apache.hadoop.yarn.api.records.LocalResource;
import org.apache.hadoop.yarn.api.records.LocalResourceType;
import org.apache.hadoop.yarn.api.records.LocalResourceVisibility;
import org.apache.hadoop.yarn.api.records.Resource;
import org.apache.hadoop.yarn.api.records.URL;
import org.apache.hadoop.yarn.client.api.YarnClient;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.exceptions.YarnException;

/**
 * A YARN client for shell scripts. Each line of stdin is a request with tab-separated words, and
 * gets one line on stdout.
 *
 * <pre>
 * submit USER COMMAND [SETTING]...   the application's id
 * state ID, kill ID                  its state
 * diagnostics ID                     its diagnostics, with | for a newline
 * shell USER CONTAINER COMMAND       its output in the container shell, with | for a newline
 * node-state                         the state of the only node
 * </pre>
 *
 * <p>A setting is resource:NAME=AMOUNT, env:NAME=VALUE, file:LINK=PATH or relaunch:STATUS=TIMES.
 */
public final class Client {
  private static final int DEFAULT_MEMORY_MB = 128;

  private final YarnConfiguration configuration = new YarnConfiguration();
  private final YarnClient admin = connect();

  private Client() {
  }

  public static void main(String[] args) throws Exception {
    Client client = new Client();
    BufferedReader requests =
        new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line = requests.readLine(); line != null; line = requests.readLine()) {
      System.out.println(client.answer(List.of(line.split("\t"))));
    }
  }

  private YarnClient connect() {
    YarnClient yarn = YarnClient.createYarnClient();
    yarn.init(configuration);
    yarn.start();
    return yarn;
  }

  private Object answer(List<String> words) throws Exception {
    switch (words.get(0)) {
      case "submit":
        PrivilegedExceptionAction<ApplicationId> submission =
            () -> submit(words.get(2), words.subList(3, words.size()));
        return UserGroupInformation.createRemoteUser(words.get(1)).doAs(submission);
      case "kill":
        admin.killApplication(ApplicationId.fromString(words.get(1)));
        return report(words.get(1)).getYarnApplicationState();
      case "state":
        return report(words.get(1)).getYarnApplicationState();
      case "diagnostics":
        return report(words.get(1)).getDiagnostics().replace('\n', '|');
      case "shell":
        return ShellSession.run(words.get(1), words.get(2), words.get(3));
      case "node-state":
        return admin.getNodeReports().get(0).getNodeState();
      default:
        throw new IllegalArgumentException("unknown request: " + words);
    }
  }

  private ApplicationReport report(String id) throws IOException, YarnException {
    return admin.getApplicationReport(ApplicationId.fromString(id));
  }

  private ApplicationId submit(String command, List<String> settings)
      throws IOException, YarnException {
    Resource resource = Resource.newInstance(DEFAULT_MEMORY_MB, 1);
    ContainerLaunchContext container = ContainerLaunchContext.newInstance(
        new HashMap<>(), new HashMap<>(), List.of(command), null, null, null);
    for (String setting : settings) {
      String[] parts = setting.split("[:=]", 3);
      String name = parts[1];
      String value = parts[2];
      switch (parts[0]) {
        case "resource" -> resource.setResourceValue(name, Long.parseLong(value));
        case "env" -> container.getEnvironment().put(name, value);
        case "file" -> container.getLocalResources().put(name, privateFile(new File(value)));
        case "relaunch" -> container.setContainerRetryContext(ContainerRetryContext.newInstance(
            ContainerRetryPolicy.RETRY_ON_SPECIFIC_ERROR_CODES, Set.of(Integer.valueOf(name)),
            Integer.parseInt(value), 0));
        default -> throw new IllegalArgumentException("unknown setting: " + setting);
      }
    }

    try (YarnClient yarn = connect()) {
      ApplicationSubmissionContext context =
          yarn.createApplication().getApplicationSubmissionContext();
      context.setResource(resource);
      context.setAMContainerSpec(container);
      return yarn.submitApplication(context);
    }
  }

  private static LocalResource privateFile(File file) {
    URL location = URL.newInstance("file", null, -1, file.getPath());
    return LocalResource.newInstance(location, LocalResourceType.FILE,
        LocalResourceVisibility.PRIVATE, file.length(), file.lastModified());
  }
}
