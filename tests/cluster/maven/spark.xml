<?xml version="1.0" encoding="UTF-8"?>
<!-- The jars of Spark on YARN. Set the version with -Drelease=VERSION. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>container-executor.tests</groupId>
  <artifactId>spark-jars</artifactId>
  <version>0</version>
  <packaging>pom</packaging>
  <dependencies>
    <dependency>
      <groupId>org.apache.spark</groupId>
      <artifactId>spark-yarn_2.13</artifactId>
      <version>${release}</version>
    </dependency>
  </dependencies>
</project>
