<?xml version="1.0" encoding="UTF-8"?>
<!-- The servers that ./run starts. A profile each, since their libraries' versions differ. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>weir</groupId>
  <artifactId>services</artifactId>
  <version>0</version>
  <packaging>pom</packaging>
  <properties>
    <kafka>4.4.0</kafka>
    <hadoop>3.5.0</hadoop>
  </properties>
  <profiles>
    <profile>
      <id>kafka</id>
      <dependencies>
        <dependency><groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId><version>${kafka}</version></dependency>
        <dependency><groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version></dependency>
      </dependencies>
    </profile>
    <profile>
      <id>hadoop</id>
      <dependencies>
        <dependency><groupId>org.apache.hadoop</groupId><artifactId>hadoop-common</artifactId><version>${hadoop}</version></dependency>
        <dependency><groupId>org.apache.hadoop</groupId><artifactId>hadoop-hdfs</artifactId><version>${hadoop}</version></dependency>
        <dependency><groupId>org.apache.hadoop</groupId><artifactId>hadoop-hdfs-client</artifactId><version>${hadoop}</version></dependency>
      </dependencies>
    </profile>
  </profiles>
</project>
