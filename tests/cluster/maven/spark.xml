<?xml version="1.0" encoding="UTF-8"?>
<!-- The jars of Spark on YARN. Set the version with -Drelease=VERSION. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent>
    <groupId>container-executor.tests</groupId>
    <artifactId>tools</artifactId>
    <version>0</version>
    <relativePath>tools.xml</relativePath>
  </parent>
  <artifactId>spark-jars</artifactId>
  <packaging>pom</packaging>
  <dependencies>
    <dependency>
      <groupId>org.apache.spark</groupId>
      <artifactId>spark-yarn_2.13</artifactId>
      <version>${release}</version>
    </dependency>
  </dependencies>
</project>
