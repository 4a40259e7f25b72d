<Configuration>
  <Appenders>
    <Console name="console"><PatternLayout pattern="%p %c{1}: %m%n"/></Console>
  </Appenders>
  <Loggers>
    <Root level="warn"><AppenderRef ref="console"/></Root>
  </Loggers>
</Configuration>
