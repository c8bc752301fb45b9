# Checks one line with PowerShell's own parser, then runs the checked values in a runspace of their own.
# Written for Windows PowerShell 5.1 as well as pwsh 7. The request is a line of JSON on standard input.
# Standard output is the result. Standard error carries errors, and the question "pocketops read HOW PATH" for each file.
using namespace System.Management.Automation
using namespace System.Management.Automation.Language
using namespace System.Management.Automation.Runspaces

$ErrorActionPreference = 'Stop'
$ProgressPreference = 'SilentlyContinue'
$request = ConvertFrom-Json ([Console]::In.ReadLine())
$policy = $request.policy

# Bytes go straight to the streams, so that the console's code page plays no part.
$utf8 = [Text.UTF8Encoding]::new($false)
$output = [IO.StreamWriter]::new([Console]::OpenStandardOutput(), $utf8)
$messages = [IO.StreamWriter]::new([Console]::OpenStandardError(), $utf8)
$output.AutoFlush = $true
$messages.AutoFlush = $true

$listed = @{}
foreach ($name in $policy.added) { $listed[$name] = @{ Name = $name; Kind = 'added' } }
foreach ($kind in 'sources', 'readers', 'filters') {
    foreach ($entry in $policy.$kind.PSObject.Properties) {
        $listed[$entry.Name] = @{ Name = $entry.Name; Kind = $kind; Parameters = -split $entry.Value }
    }
}

$operators = '^([IC](eq|ne|gt|ge|lt|le|(not)?(like|match|contains|in)|replace|split)|And|Or|Xor|Not|Exclaim|Band|' +
    'Plus|Minus|Multiply|Divide|Rem|Format|Join)$'
$casts = 'int', 'long', 'double', 'string', 'datetime'
$literals = @{ true = $true; false = $false; null = $null }

# ---- Checking. Whatever is not named here is refused.

function Deny($node) {
    throw ("$($node.Extent.Text) is not allowed. Use listed cmdlets with literal values: no programs, variables, " +
        'methods, assignments, redirects or subexpressions. Inside { } use $_.Property, comparisons and arithmetic. ' +
        "Write a date as '2030-01-31 08:00', round with '{0:N1}' -f, and count with Measure-Object.")
}

function Get-Statements($block) {
    $extras = $block.ParamBlock, $block.BeginBlock, $block.ProcessBlock, $block.DynamicParamBlock, $block.CleanBlock,
        $block.ScriptRequirements
    if (($extras -ne $null) -or $block.UsingStatements.Count -or $block.EndBlock.Traps.Count) { Deny $block }
    foreach ($statement in $block.EndBlock.Statements) {
        if ($statement -isnot [PipelineAst] -or $statement.Background) { Deny $statement }
        $statement
    }
}

function Get-Expression($statement) {
    if ($statement -isnot [PipelineAst] -or $statement.Background) { Deny $statement }
    $expression = $statement.GetPureExpression()
    if (-not $expression -or $statement.PipelineElements[0].Redirections.Count) { Deny $statement }
    $expression
}

# What a { } block may hold. A case returns if the node is plain by itself, or gives the parts that must be plain too.
function Assert-Plain($node) {
    $parts = switch ($node.GetType().Name) {
        { $_ -in 'ConstantExpressionAst', 'StringConstantExpressionAst' } { return }
        'VariableExpressionAst' { if ($node.Extent.Text -match '^\$(_|PSItem|true|false|null)$') { return } }
        'MemberExpressionAst' {
            if ($node.Static) { Deny $node }
            $null = Get-Value $node.Member # which refuses a computed name
            $node.Expression
        }
        'IndexExpressionAst' { $node.Target, $node.Index }
        'BinaryExpressionAst' { if ("$($node.Operator)" -match $operators) { $node.Left, $node.Right } }
        'UnaryExpressionAst' { if ("$($node.TokenKind)" -match $operators) { $node.Child } }
        'ConvertExpressionAst' { if ($node.Type.TypeName.FullName -in $casts) { $node.Child } }
        'ArrayLiteralAst' { $node.Elements }
        'ArrayExpressionAst' {
            $null = Get-Value $node # which refuses all but literals
            return
        }
        'ParenExpressionAst' { Get-Expression $node.Pipeline }
    }
    if (-not $parts) { Deny $node }
    foreach ($part in $parts) { Assert-Plain $part }
}

# The value that a literal stands for. Blocks and hash tables are taken only where the caller says so.
# A comma before a returned list keeps PowerShell from unrolling it.
function Get-Value($node, [switch]$Blocks, [switch]$Tables) {
    if ($node -is [ConstantExpressionAst]) {
        if ("$($node.Value)" -in 'PSBase', 'PSObject', 'PSAdapted') { Deny $node } # they lead round a hidden property
        return $node.Value
    }
    if ($node -is [VariableExpressionAst] -and $node.Extent.Text -match '^\$(true|false|null)$') {
        return $literals[$Matches[1]]
    }
    if ($node -is [ParenExpressionAst]) {
        return , (Get-Value (Get-Expression $node.Pipeline) -Blocks:$Blocks -Tables:$Tables)
    }
    if ($node -is [ArrayLiteralAst]) {
        return , @(foreach ($each in $node.Elements) { Get-Value $each -Blocks:$Blocks -Tables:$Tables })
    }
    if ($node -is [ArrayExpressionAst] -and -not $node.SubExpression.Traps.Count) {
        $items = foreach ($each in $node.SubExpression.Statements) { Get-Expression $each }
        return , @($items | Where-Object { $_ } | ForEach-Object { (Get-Value $_ -Blocks:$Blocks -Tables:$Tables) })
    }
    if ($node -is [HashtableAst] -and $Tables) {
        $table = @{}
        foreach ($pair in $node.KeyValuePairs) {
            $key = Get-Value $pair.Item1
            $table["$key"] = Get-Value (Get-Expression $pair.Item2) -Blocks:$Blocks
        }
        return $table
    }
    if ($node -is [ScriptBlockExpressionAst] -and $Blocks) {
        foreach ($each in Get-Statements $node.ScriptBlock) { Assert-Plain (Get-Expression $each) }
        return $node.ScriptBlock.GetScriptBlock()
    }
    Deny $node
}

function Assert-Local($path) {
    # Windows would sign in to a share. The two names of WSL's own files are on this machine.
    $share = $path -match '^\s*([\\/]{2}(?!wsl(\$|\.localhost)[\\/])|[\\/]\?\?)'
    if ($share -or $path -match '::|^[^\\/:]{2,}:') {
        throw "$path is not a file on this machine. Other providers and network shares cannot be read."
    }
}

function Find-Listed($word) {
    $alias = Get-Alias | Where-Object Name -eq $word
    $meanings = $word, $policy.aliases.$word, $alias.Definition
    $name = $meanings | Where-Object { $_ -and $listed[$_] } | Select-Object -First 1
    if (-not $name) { throw "$word is not one of the listed cmdlets, and programs cannot be run." }
    $command = Get-Command $listed[$name].Name -CommandType Cmdlet, Function -ErrorAction Ignore
    if (-not $command) { throw "$name is not installed in this PowerShell." }
    $listed[$name] + @{ Command = @($command)[0] }
}

function Get-Stage($node, $first) {
    if ($node -isnot [CommandAst] -or $node.InvocationOperator -ne 'Unknown' -or $node.Redirections.Count) { Deny $node }
    $word = $node.CommandElements[0]
    if ($word -isnot [StringConstantExpressionAst]) { Deny $word }
    $cmdlet = Find-Listed $word.Value
    if (-not $first -and $cmdlet.Kind -in 'sources', 'added') { throw "$($cmdlet.Name) can only begin a pipeline." }
    $values = Get-Arguments $cmdlet $node.Extent.Text.Substring($word.Extent.Text.Length)
    Assert-Values $cmdlet $values $first
    $cmdlet + @{ Arguments = $values }
}

# Each parameter's full name, with its literal value. $written is all that follows the cmdlet's name.
function Get-Arguments($cmdlet, $written) {
    $name = $cmdlet.Name
    # The binder must see the cmdlet's own name: on Linux, it would take ls or sort for the program.
    $renamed = "$name $written"
    $call = [Parser]::ParseInput($renamed, [ref]$null, [ref]$null).EndBlock.Statements[0].PipelineElements[0]
    $binding = [StaticParameterBinder]::BindCommand($call, $true)
    $takes = if ($cmdlet.Parameters) { " It takes: -$($cmdlet.Parameters -join ' -')" }
    foreach ($fault in $binding.BindingExceptions.Values) { throw "${name}: $($fault.BindingException.Message)$takes" }

    $values = @{}
    foreach ($key in $binding.BoundParameters.Keys) {
        if ($key -eq 'ErrorAction') { continue } # errors are always reported
        $allowed = if ($cmdlet.Kind -eq 'added') { $key -notmatch $policy.barred } else { $key -in $cmdlet.Parameters }
        if (-not $allowed) { throw "$name may not be given -$key.$takes" }
        $bound = $binding.BoundParameters[$key]
        $computed = $cmdlet.Kind -eq 'filters' -and $key -in 'FilterScript', 'Process', 'Property', 'GroupBy'
        $values[$key] = $true # a switch
        if ($bound.Value -is [Ast] -and $bound.Value -isnot [CommandParameterAst]) {
            $values[$key] = Get-Value $bound.Value -Blocks:$computed -Tables:($computed -or $key -eq 'FilterHashtable')
        }
    }
    $values
}

function Assert-Values($cmdlet, $values, $first) {
    $name = $cmdlet.Name
    $paths = @($values['Path']) + @($values['LiteralPath']) + @($values['Counter']) -ne $null
    foreach ($path in $paths) { Assert-Local "$path" }
    $hasPath = $paths.Count -gt 0
    if ($cmdlet.Kind -eq 'readers' -and $first -ne $hasPath) {
        throw "$name needs either a path or piped input, and not both."
    }
    if ($name -eq 'ForEach-Object' -and $values['Process'] -isnot [scriptblock]) { # a bare name could be a method's
        throw 'ForEach-Object takes one block, such as { $_.Name }.'
    }
    if ($name -eq 'Get-CimInstance' -and "$($values['ClassName'])" -notin $policy.cim_classes) {
        throw "Get-CimInstance reads only these classes: $($policy.cim_classes -join ', ')."
    }
    foreach ($table in @($values['FilterHashtable']) -ne $null) {
        $others = @($table.PSBase.Keys) -notmatch '^(LogName|ProviderName|Id|Level|Keywords|StartTime|EndTime|Data)$'
        if ($table -isnot [hashtable] -or $others) {
            throw '-FilterHashtable takes LogName, ProviderName, Id, Level, Keywords, StartTime, EndTime and Data.'
        }
    }
}

function Get-Pipelines($line) {
    if ($line.Length -gt 4000) { throw 'the command is longer than 4000 characters. Split it.' }
    # The parser itself would go and load what these name.
    if ($line.Replace('`', '') -match '(?s)\busing\b.*\b(module|assembly)\b|Import-DscResource') {
        throw 'modules and assemblies cannot be loaded.'
    }
    $faults = $null
    $tree = [Parser]::ParseInput($line, [ref]$null, [ref]$faults)
    if ($faults) { throw "PowerShell cannot parse that: $($faults[0].Message)" }
    foreach ($pipeline in Get-Statements $tree) {
        $elements = $pipeline.PipelineElements
        , @(foreach ($element in $elements) { Get-Stage $element ($element -eq $elements[0]) })
    }
}

# ---- Running. These functions go into the runspace, where the line cannot name them.

$functions = @{
    # Stands before every reader. A file goes on only if the bot agrees, and nothing else can be taken for a path.
    'Read-Checked' = {
        param($Reader, $Arguments, $Messages, $Pattern, $ReadAs)
        process {
            $matched = $true
            if ($_ -is [IO.FileInfo]) {
                $path = $_.FullName
                $Messages.WriteLine("pocketops read $ReadAs $([Uri]::EscapeDataString($path))")
                if ([Console]::In.ReadLine() -ne 'yes') { return }
                if ($Reader -eq 'Select-String') { # the next stage, which takes all the files together
                    [IO.FileInfo]::new($path)
                } elseif ($Arguments['Tail'] -gt 0 -and $Arguments.Count -eq 2) { # -Tail and -Encoding alone
                    Read-Tail $path $Arguments['Tail'] $Arguments['Encoding']
                } else {
                    & $Reader @Arguments -LiteralPath $path
                }
            } elseif ($_ -is [IO.DirectoryInfo]) {
                $Messages.WriteLine('pocketops folder')
            } elseif ($Reader -ne 'Select-String') {
                throw "$Reader takes piped files only from Get-ChildItem or Get-Item."
            } elseif ($_ -is [Microsoft.PowerShell.Commands.MatchInfo]) { # a copy, with no added property
                [Microsoft.PowerShell.Commands.MatchInfo]@{
                    Line = $_.Line; LineNumber = $_.LineNumber; Path = $_.Path; Pattern = $_.Pattern; Matches = $_.Matches
                }
            } else {
                "$_"
            }
        }
        end {
            if (-not $matched -and "$Pattern" -match '[*?[]') { throw "No file matches $Pattern." }
        }
    }
    # Get-Content's own -Tail counts bytes by encoding the text again, and so loses its place after a stray byte.
    'Read-Tail'    = {
        param([string]$Path, [int]$Count, [string]$EncodingName)
        $name = switch -regex ($EncodingName) {
            '^utf8' { 'utf-8' }
            '^utf32$' { 'utf-32' }
            '^bigendianunicode$' { 'utf-16BE' }
            '^(default|ansi|oem)$' { 0 }
            '^\d+$' { [int]$EncodingName }
            default { $EncodingName }
        }
        $encoding = [Text.Encoding]::GetEncoding($name)
        $file = [IO.File]::Open($Path, 'Open', 'Read', 'ReadWrite, Delete')
        try {
            $reader = [IO.StreamReader]::new($file, $encoding)
            $null = $reader.Peek() # a byte order mark wins over the name
            $encoding = $reader.CurrentEncoding
            [long]$window = 16KB
            do {
                $window *= 4
                $start = [Math]::Max([long]0, $file.Length - $window)
                $start -= $start % 4 # in step with the characters of UTF-16 and UTF-32
                $file.Position = $start
                $reader = [IO.StreamReader]::new($file, $encoding, $false)
                if ($start -gt 0) { $null = $reader.ReadLine() } # it is only the end of a line
                $lines = [Collections.Generic.Queue[string]]::new()
                while ($null -ne ($line = $reader.ReadLine())) {
                    $lines.Enqueue($line)
                    if ($lines.Count -gt $Count) { $null = $lines.Dequeue() }
                }
            } while ($start -gt 0 -and $lines.Count -lt $Count)
            $lines
        } finally {
            $file.Dispose()
        }
    }
    'Send-Line'    = {
        param($Output)
        process { $Output.Write(($_.TrimEnd() -replace ' {200,}', '   ') + "`n") } # some tables fill the whole width
    }
}

function Send-Error([string]$text) {
    $line = $text -replace '\s+', ' '
    $line = $line -replace '^ ?pocketops', '- $&' # so that it cannot pass for a question
    $line = $line -replace '^(.{2000}).+', '$1...'
    $messages.Write("$line`n")
}

function Show-Installation {
    $found = @(Get-Command -CommandType Cmdlet, Function | ForEach-Object Name | Where-Object { $listed[$_] })
    $system = if ($env:OS -eq 'Windows_NT') { 'Windows' } else { 'this machine, which is not Windows' }
    $output.Write("PowerShell $($PSVersionTable.PSVersion) on $system. Cmdlets: $(($found | Sort-Object -Unique) -join ', '). ")
    if ('Get-CimInstance' -in $found) { $output.Write("CIM classes: $($policy.cim_classes -join ', '). ") }
    $output.Write("File content can be read under $($request.roots -join ', ') (the first is the working folder).")
    foreach ($name in $policy.added) {
        if ($name -notin $found) { Send-Error "POWERSHELL_CMDLETS names $name, which is not installed." }
    }
}

# A session that has the line's commands, the file provider and little else.
function New-State($commands) {
    $state = [InitialSessionState]::CreateDefault2() # for its types and formats, without which Name and WS are empty
    $modules = @($commands | Where-Object { $_ -isnot [CmdletInfo] } | ForEach-Object { $_.Module.Name })
    if ($modules) { # Get-Volume and the like are functions, whose module needs PowerShell's own commands
        $state.ImportPSModule([string[]]$modules)
    } else {
        $state.Commands.Clear()
        $state.Variables.Add([SessionStateVariableEntry]::new('PSModuleAutoLoadingPreference', 'None', ''))
    }
    foreach ($name in @($state.Providers | ForEach-Object Name) -ne 'FileSystem') { $state.Providers.Remove($name, $null) }

    $helpers = Get-Command Get-Item, Get-Content, Out-String, Get-Location, Set-StrictMode # formats use the last ones
    if ($env:OS -eq 'Windows_NT' -and 'Get-Process' -in $commands.Name) { $helpers += Get-Command Get-CimInstance }
    foreach ($cmdlet in @($commands) + $helpers | Where-Object { $_ -is [CmdletInfo] } | Sort-Object Name -Unique) {
        $state.Commands.Remove($cmdlet.Name, $null)
        $state.Commands.Add([SessionStateCmdletEntry]::new($cmdlet.Name, $cmdlet.ImplementingType, $null))
        foreach ($file in $cmdlet.Module.ExportedFormatFiles) { $state.Formats.Add([SessionStateFormatEntry]::new($file)) }
        foreach ($file in $cmdlet.Module.ExportedTypeFiles) { $state.Types.Add([SessionStateTypeEntry]::new($file)) }
    }
    foreach ($name in $functions.Keys) {
        $state.Commands.Add([SessionStateFunctionEntry]::new($name, "$($functions[$name])"))
    }
    $process = [TypeData]::new('System.Diagnostics.Process') # its StartInfo would show the environment
    $process.Members.Add('StartInfo', [NotePropertyData]::new('StartInfo', $null))
    $state.Types.Add([SessionStateTypeEntry]::new($process, $false))
    $state
}

function Open-Runspace($commands) {
    $runspace = [RunspaceFactory]::CreateRunspace((New-State $commands))
    $runspace.Open()
    $folder = @($request.roots) + '/' | Where-Object { [IO.Directory]::Exists($_) } | Select-Object -First 1
    $null = $runspace.SessionStateProxy.Path.SetLocation([WildcardPattern]::Escape($folder))
    $runspace.SessionStateProxy.SetVariable('FormatEnumerationLimit', 100)
    $runspace.SessionStateProxy.Applications.Clear()
    $runspace.SessionStateProxy.Scripts.Clear()
    $runspace.SessionStateProxy.LanguageMode = 'NoLanguage' # ConstrainedLanguage would let Remove-Item run
    $runspace
}

# On Linux, pwsh names a process by the title that it gave itself, such as "nginx: worker process".
function Add-Titles($names) {
    foreach ($name in $names) {
        $titled = Get-Process -Name "${name}[ :]*"
        if ($titled) { "${name}[ :]*" }
        if (-not $titled -or (Get-Process -Name $name -ErrorAction Ignore)) { $name }
    }
}

# A reader's paths become files first, so that wildcards and piped files meet one check.
function Add-Reader($shell, $stage) {
    $arguments = $stage.Arguments
    $where = @{ Force = $true }
    if ($arguments.ContainsKey('Path') -or $arguments.ContainsKey('LiteralPath')) {
        foreach ($key in @($arguments.Keys) -match '^(Path|LiteralPath|Filter|Include|Exclude)$') {
            $where[$key] = $arguments[$key]
            $arguments.Remove($key)
        }
        $null = $shell.AddCommand('Get-Item').AddParameters($where)
    }
    if ('Encoding' -notin $stage.Parameters) {
        $readAs = 'bytes'
    } elseif ($arguments['Encoding'] -and "$($arguments['Encoding'])" -notmatch '^utf-?8') {
        $readAs = 'given'
    } else {
        $readAs = 'utf8'
        $arguments['Encoding'] = 'UTF8'
    }
    $guard = @{
        Reader = $stage.Name; Arguments = $arguments; Messages = $messages; Pattern = $where['Path']; ReadAs = $readAs
    }
    $null = $shell.AddCommand('Read-Checked').AddParameters($guard)
}

function Add-Stage($shell, $stage) {
    $arguments = $stage.Arguments
    if ($IsLinux -and $stage.Name -eq 'Get-Process' -and $arguments['Name']) {
        $arguments['Name'] = @(Add-Titles $arguments['Name'])
    }
    if ($stage.Kind -eq 'readers') {
        Add-Reader $shell $stage
        if ($stage.Name -ne 'Select-String') { return } # Read-Checked runs the others itself
    }
    $null = $shell.AddCommand($stage.Name).AddParameters($arguments)
}

function Invoke-Pipeline($stages, $runspace, $deadline) {
    $shell = [PowerShell]::Create()
    $shell.Runspace = $runspace
    foreach ($stage in $stages) { Add-Stage $shell $stage }
    $null = $shell.AddCommand('Out-String').AddParameters(@{ Stream = $true; Width = 4096 })
    $running = $shell.AddCommand('Send-Line').AddParameter('Output', $output).BeginInvoke()
    # The bot ends this process at its deadline. That may not reach the Windows side of WSL, and the bot may be gone.
    $left = [Math]::Max(0, ($deadline - [datetime]::UtcNow).TotalMilliseconds)
    if (-not $running.AsyncWaitHandle.WaitOne([int]$left)) { [Diagnostics.Process]::GetCurrentProcess().Kill() }
    $faults = @($shell.Streams.Error) + @($shell.Streams.Warning) + @($shell.InvocationStateInfo.Reason.Message) -ne $null
    foreach ($fault in $faults | Select-Object -First 20) { Send-Error $fault }
    if ($faults.Count -gt 20) { Send-Error "and $($faults.Count - 20) more errors" }
}

try {
    if ($null -eq $request.line) { return Show-Installation }
    $deadline = [datetime]::UtcNow.AddSeconds($request.seconds + 1)
    $pipelines = @(Get-Pipelines $request.line)
    if (-not $pipelines) { throw 'the command is empty.' }
    $commands = foreach ($stages in $pipelines) {
        foreach ($stage in $stages) { $stage.Command }
    }
    $runspace = Open-Runspace @($commands)
    foreach ($stages in $pipelines) { Invoke-Pipeline $stages $runspace $deadline }
} catch {
    Send-Error $_.Exception.Message
}
