# Packs the files that packaging/build has staged.
%global debug_package %{nil}
%global __os_install_post %{nil}
%global _build_id_links none
%global _build_name_fmt %%{NAME}-%%{VERSION}-%%{RELEASE}.%%{ARCH}.rpm

Name: container-executor
Version: %{package_version}
Release: 1
Summary: Setuid helper that runs Hadoop YARN containers
License: Apache-2.0
Requires(pre): /usr/sbin/groupadd

%description
Isolates a container's devices and resources on cgroup v1 and v2, and runs,
signals and cleans up after it as its user. Replaces Hadoop's own
container-executor.

%install
cp -a %{staged}/. %{buildroot}

%pre
getent group hadoop >/dev/null || groupadd --system hadoop

# A unit that is running is left alone, since a restart would let systemd remove the hierarchy.
%post
if [ $1 = 1 ]; then
    systemctl --no-reload preset yarn-cgroups.service >/dev/null 2>&1 || :
fi
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload || :
    if [ "$(systemctl show --property SubState --value yarn-cgroups.service)" = exited ]; then
        systemctl restart yarn-cgroups.service || :
    fi
fi

%preun
if [ $1 = 0 ]; then
    systemctl --no-reload disable yarn-cgroups.service yarn-metrics.timer >/dev/null 2>&1 || :
    [ ! -d /run/systemd/system ] || systemctl stop yarn-cgroups.service yarn-metrics.timer || :
fi

%postun
[ ! -d /run/systemd/system ] || systemctl daemon-reload || :

%files
%defattr(-,root,root)
%attr(6050,root,hadoop) /usr/bin/container-executor
/usr/bin/ce-admin
/usr/lib/systemd/system/yarn-*
/usr/share/bash-completion/completions/*
/usr/share/container-executor
/usr/share/fish/vendor_completions.d/*
/usr/share/zsh/site-functions/*
%doc /usr/share/doc/container-executor
%doc /usr/share/man/man?/*
