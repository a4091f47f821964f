import java.io.IOException;
import java.io.InputStream;
import java.nio.charset.StandardCharsets;
import java.util.Scanner;
import java.util.Set;
import java.util.TreeSet;
import org.apache.hadoop.yarn.server.nodemanager.api.deviceplugin.Device;
import org.apache.hadoop.yarn.server.nodemanager.api.deviceplugin.DevicePlugin;
import org.apache.hadoop.yarn.server.nodemanager.api.deviceplugin.DeviceRegisterRequest;
import org.apache.hadoop.yarn.server.nodemanager.api.deviceplugin.DeviceRuntimeSpec;
import org.apache.hadoop.yarn.server.nodemanager.api.deviceplugin.YarnRuntimeType;

/** Offers the devices in accelerators.txt on the class path, each a line "PATH MAJOR MINOR". */
public final class AcceleratorPlugin implements DevicePlugin {
  @Override
  public DeviceRegisterRequest getRegisterRequestInfo() {
    return DeviceRegisterRequest.Builder.newInstance()
        .setResourceName("example.com/accelerator")
        .build();
  }

  @Override
  public Set<Device> getDevices() throws IOException {
    Set<Device> devices = new TreeSet<>();
    try (InputStream list = getClass().getResourceAsStream("/accelerators.txt");
        Scanner words = new Scanner(list, StandardCharsets.UTF_8)) {
      while (words.hasNext()) {
        devices.add(Device.Builder.newInstance()
            .setId(devices.size())
            .setDevPath(words.next())
            .setMajorNumber(words.nextInt())
            .setMinorNumber(words.nextInt())
            .setHealthy(true)
            .build());
      }
    }
    return devices;
  }

  @Override
  public DeviceRuntimeSpec onDevicesAllocated(Set<Device> devices, YarnRuntimeType runtime) {
    return null;
  }

  @Override
  public void onDevicesReleased(Set<Device> devices) {
  }
}
